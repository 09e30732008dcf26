"""The node's subcommands for course teams."""

import typer

app = typer.Typer()
