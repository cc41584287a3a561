"""What a collector's reply means to the user whose failure it answers."""

from tensortriage_core.render.terminal import plain
from tensortriage_core.wire import Reply


def reply_text(reply: Reply, app: str | None) -> str:
    lines = []
    mended = reply.fixed_in and f"is fixed in release {reply.fixed_in}: update {app or 'the program'}"
    if reply.others:
        lines.append(
            f"tensortriage: {reply.others:,} other installs have this failure{f', which {mended}' if mended else ''}."
        )
    elif mended:
        lines.append(f"tensortriage: This failure {mended}.")
    if reply.fix:
        lines.append(f"tensortriage: The maintainers{f' of {app}' if app else ''} know this failure. They say:")
        lines += [f"  {line}" for line in reply.fix.strip().splitlines()]
    return plain("\n".join(lines))
