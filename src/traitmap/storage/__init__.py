"""Read and write files without losing data, and store results with their kind and version."""

from traitmap.storage.files import (
    FilePath,
    lock_directory,
    read_bytes,
    replace_atomically,
    translate_write_errors,
    write_bytes,
)
from traitmap.storage.formats import (
    FIGURE_FORMATS,
    check_format_stamp,
    create_format_stamp,
    load_json,
    load_tree,
    read_tree,
    read_warnings,
    save_json,
    save_tree,
    to_json,
    translate_damage_errors,
)
from traitmap.storage.inputs import (
    attach_inputs,
    check_not_input,
    collect_inputs,
    is_input,
    record_input,
    track_inputs,
)
from traitmap.storage.outputs import check_output_file, check_outputs, stage_file, stage_outputs
from traitmap.storage.settings import (
    MAX_TOML_BYTES,
    parse_toml,
    read_toml,
    read_toml_text,
    validate_settings,
)

__all__ = [
    "FIGURE_FORMATS",
    "MAX_TOML_BYTES",
    "FilePath",
    "attach_inputs",
    "check_format_stamp",
    "check_not_input",
    "check_output_file",
    "check_outputs",
    "collect_inputs",
    "create_format_stamp",
    "is_input",
    "load_json",
    "load_tree",
    "lock_directory",
    "parse_toml",
    "read_bytes",
    "read_toml",
    "read_toml_text",
    "read_tree",
    "read_warnings",
    "record_input",
    "replace_atomically",
    "save_json",
    "save_tree",
    "stage_file",
    "stage_outputs",
    "to_json",
    "track_inputs",
    "translate_damage_errors",
    "translate_write_errors",
    "validate_settings",
    "write_bytes",
]
