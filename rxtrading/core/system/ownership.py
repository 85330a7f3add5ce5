"""Whether another user could change what a folder holds. Machine code is read only where not."""

import logging
import os
import stat
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def is_private(folder: Path, names: Iterable[str] = ()) -> bool:
    """Whether only this user and root can change `folder`, the way to it, and these files in it.

    It raises `OSError` if one is missing. Windows has no owners and modes to go by.
    """
    if sys.platform == "win32":
        return True
    folder = folder.absolute()
    return _is_safe(folder) and all(_is_safe_itself(folder / name) for name in names)


@cache
def warn_of_shared_cache(folder: Path) -> None:
    logging.getLogger("rxtrading").warning(
        "every run compiles anew, since another user could change the cache in %s: "
        "set NUMBA_CACHE_DIR to a new folder in your home",
        folder,
    )


def _is_safe(path: Path, *, above: bool = False) -> bool:
    parents = (_is_safe_itself(each, above=True) for each in reversed(path.parents))
    return all(parents) and _is_safe_itself(path, above=above)


def _is_safe_itself(path: Path, *, above: bool = False) -> bool:
    status = path.lstat()
    mode = status.st_mode
    if status.st_uid not in (0, os.geteuid()):
        return False
    if stat.S_ISLNK(mode):
        path.stat()  # which refuses a loop of links
        return _is_safe(path.parent / path.readlink(), above=above)
    if above and mode & stat.S_ISVTX:  # as in /tmp, others can add to it, but replace nothing
        return True
    if mode & stat.S_IWGRP and (status.st_gid != _own_group() or _has_access_list(path)):
        return False
    return not mode & stat.S_IWOTH


def _own_group() -> int | None:
    """The group of this user alone. Where there is one, new files tend to be writable by it."""
    import grp
    import pwd

    try:
        user = pwd.getpwuid(os.geteuid())
        group = grp.getgrgid(user.pw_gid)
    except KeyError:  # as in a container
        return None
    is_own = group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}
    return group.gr_gid if is_own and group.gr_gid else None  # root's has other members


def _has_access_list(path: Path) -> bool:
    """With one, the group's bits also stand for the users that it names."""
    return sys.platform == "linux" and "system.posix_acl_access" in os.listxattr(path)
