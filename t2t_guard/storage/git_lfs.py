"""The few lines of text that a clone holds in place of a large file, until `git lfs pull` fetches it."""

CAUSE = "it is a git-lfs pointer; fetch the file with `git lfs pull`"


def is_pointer(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs")
