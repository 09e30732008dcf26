"""Which files of a data folder are opened, and what becomes of those that no reader knows."""

import logging
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from institution_node.logs.files.containers import WORKBOOK_SUFFIXES, open_sources
from institution_node.logs.files.source import Source, reading
from institution_node.logs.readers.plain import OPT_OUTS
from institution_node.logs.tables import FileReport
from institution_node.settings import FILE_NAME, Settings
from presentation.failure import BadInput

logger = logging.getLogger(__name__)

_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", *WORKBOOK_SUFFIXES}
_DOCUMENT_SUFFIXES = {".md", ".rst", ".html", ".pdf", ".toml", ".py", ".ipynb", ".sql", ".sh"}
_ARCHIVE_SUFFIXES = {".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst"}
_LOG_NAME = re.compile(r"\.(gz|json|log)\b", re.IGNORECASE)  # rotation appends a date to these
_DATE = r"\b(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|1\d{9}(?:\d{3})?\b)"
_MANY_TIMES = 20


def find_sources(folder: Path, settings: Settings) -> tuple[list[Source], list[FileReport]]:
    """Open every file that may hold data, and say why the others were passed over."""
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise BadInput(f"{folder} {problem}. Give the folder that holds the activity exports.")
    sources, passed = [], []
    for path in _files(folder, set()):
        name = path.relative_to(folder).as_posix()
        suffixes = {suffix.lower() for suffix in path.suffixes}
        needed = (
            suffixes & _TABLE_SUFFIXES or _LOG_NAME.search(path.name) or OPT_OUTS.search(path.name)
        )
        if name == FILE_NAME:
            continue
        if any(fnmatch(name, p) or name.startswith(f"{p.rstrip('/')}/") for p in settings.ignore):
            if OPT_OUTS.match(path.name):
                raise BadInput(
                    f"{path} lists opt-outs, so `ignore` in {FILE_NAME} may not match it."
                )
            passed.append(FileReport(name, "not read: ignored by a setting"))
        elif suffixes & _ARCHIVE_SUFFIXES and not OPT_OUTS.search(path.name):
            logger.warning("%s is an archive and was not read. Unpack it if it holds data.", path)
            passed.append(FileReport(name, "not read: an archive"))
        elif suffixes & _DOCUMENT_SUFFIXES and not needed:
            passed.append(FileReport(name, "not read: not data"))
        else:
            try:
                sources += open_sources(path, name)
            except BadInput:
                if needed:
                    raise
                passed.append(FileReport(name, "not read: not data"))
    return sources, passed


def _files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    with reading(folder):
        paths = sorted(folder.iterdir())
    for path in paths:
        if path.name.startswith((".", "~$", "__MACOSX")):
            continue
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _files(path, seen)
        elif path.is_file() or not path.exists():  # a broken link is data that has gone missing
            yield path


def pass_over(source: Source) -> FileReport:
    """Report a file that no reader knows. Skipping a log would make dropouts, so that raises."""
    lines = [line for line in source.head.splitlines() if line.strip()]
    is_table = bool({suffix.lower() for suffix in source.path.suffixes} & _TABLE_SUFFIXES)
    if is_table and not lines and not any(header.cells for header in source.headers):
        raise BadInput(f"{source.place} is empty. Export it again, or move it out of the folder.")
    if _LOG_NAME.search(source.path.name) and re.search('"(event_type|actor)"', source.head):
        raise BadInput(
            f"{source.place} has a log's events, but is not JSON as Open edX, xAPI or Caliper "
            f"write it. Use the export unedited, or list it under `ignore` in {FILE_NAME}."
        )
    dated = sum(bool(re.search(_DATE, line)) for line in lines)
    timed = len(re.findall(rf"{_DATE},?[T ]+\d\d?:\d\d", source.head))
    if dated and re.match(r"\s*\[\s*\{", source.head):
        raise BadInput(
            f"{source.place} is a JSON array. Save it with one object on each line, or list it "
            f"under `ignore` in {FILE_NAME}."
        )
    if timed >= _MANY_TIMES or (is_table and dated > 1 and 2 * dated >= len(lines)):
        raise BadInput(
            f"{source.place} looks like activity, but its layout is not known. Give it a header "
            f"with learner, course, time and action, or name its headings under [columns] in "
            f"{FILE_NAME}. If it is not activity, list it under `ignore` there."
        )
    if is_table:
        logger.warning("%s was not read: its columns are not those of a known table.", source.place)
    return FileReport(source.name, f"not read: {'unknown columns' if is_table else 'not data'}")
