"""The reader of HEIC, which is optional: the maintained package's wheels are under the GPL."""

__all__ = ["HeifImageFile"]

try:
    from pillow_heif import HeifImageFile
except ImportError:
    try:
        from pi_heif import HeifImageFile  # type: ignore[no-redef, unused-ignore]  # if both are installed
    except ImportError:
        raise ImportError(
            "HEIC needs a decoder: pip install pillow-heif (GPL), or pi-heif (LGPL, no longer updated)"
        ) from None
