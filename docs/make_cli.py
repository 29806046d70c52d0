"""Prints docs/cli.md from the commands' own --help. `make reference` runs it, and a test compares."""

from typer.main import get_command

from square.cli import app


def reference() -> str:
    group = get_command(app)
    top = group.make_context("square", [], resilient_parsing=True, terminal_width=110)
    pages = ["# Commands", "Generated from `--help` by `make reference`.", f"```\n{top.get_help()}\n```"]
    for name, command in group.commands.items():
        context = command.make_context(name, [], parent=top, resilient_parsing=True)
        pages += [f"## square {name}", f"```\n{context.get_help()}\n```"]
    return "\n\n".join(pages) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
