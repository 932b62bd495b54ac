from .decisions.app import create_app as create_app
from .decisions.service import serve as serve
from .studio.launch import run_studio as run_studio
