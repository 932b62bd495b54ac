"""Plan a study: what could data reveal?"""
