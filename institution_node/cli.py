"""The `institution_node` command."""

from institution_node.commands import analytics, consortium, course_teams, oversight
from presentation import command

app = command.new_app("Train and score beside an institution's logs, which never leave it.")
for commands in (analytics, consortium, course_teams, oversight):
    app.add_typer(commands.app)


def main() -> None:
    command.run(app)
