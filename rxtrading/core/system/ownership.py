"""A check that no other user can change a folder, since cached machine code is run from it.

A cache is left unused if a user other than this one and root owns, or may write, its folder, a
folder above it, or the code in it. A sticky folder above it, such as `/tmp`, is fine. On Windows
nothing is checked.
"""

import logging
import os
import stat
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def is_private(folder: Path, names: Iterable[str] = ()) -> bool:
    """Return whether only this user and root can change `folder`, its parents, and these files.

    It raises `OSError` if one is missing. Windows has no owners and modes to go by.
    """
    if sys.platform == "win32":
        return True
    folder = folder.absolute()
    return _is_path_safe(folder) and all(_is_entry_safe(folder / name) for name in names)


@cache
def warn_of_shared_cache(folder: Path) -> None:
    logging.getLogger("rxtrading").warning(
        "every run compiles anew, since another user could change the cache in %s: "
        "set NUMBA_CACHE_DIR to a new folder in your home",
        folder,
    )


def _is_path_safe(path: Path, *, is_parent: bool = False) -> bool:
    parents = (_is_entry_safe(each, is_parent=True) for each in reversed(path.parents))
    return all(parents) and _is_entry_safe(path, is_parent=is_parent)


def _is_entry_safe(path: Path, *, is_parent: bool = False) -> bool:
    status = path.lstat()
    mode = status.st_mode
    if status.st_uid not in (0, os.geteuid()):
        return False
    if stat.S_ISLNK(mode):
        path.stat()  # which refuses a loop of links
        return _is_path_safe(path.parent / path.readlink(), is_parent=is_parent)
    if is_parent and mode & stat.S_ISVTX:  # as in /tmp, others can add to it, but replace nothing
        return True
    if mode & stat.S_IWGRP and (status.st_gid != _own_group() or _has_access_list(path)):
        return False
    return not mode & stat.S_IWOTH


def _own_group() -> int | None:
    """Return the user's private group, if any. New files tend to be writable by it."""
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
    """Return whether it has an access list, whose users the group's bits then cover too."""
    return sys.platform == "linux" and "system.posix_acl_access" in os.listxattr(path)
