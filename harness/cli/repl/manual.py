"""The REPL's commands and keys, for /help and completion."""

COMMANDS = {
    "/help": "list commands and keys",
    "/mode [read|yn|auto]": "show or change the mode",
    "/model [NAME]": "list models, or change the model",
    "/undo": "take back the last turn, files too",
    "/redo": "put it back",
    "/diff [session]": "what the last turn or the session changed",
    "/continue": "go on with a turn that stopped",
    "/check [CMD|off]": "the command that decides when work is done",
    "/plan TASK": "write a plan, then offer to run it",
    "/execute PLAN": "carry out a plan",
    "/compact": "shrink the conversation now",
    "/cost": "tokens and cost so far",
    "/permissions": "the rules in force",
    "/reasoning": "show reasoning in full, or in brief",
    "/resume [ID]": "list sessions, or switch to one",
    "/clear": "start a new session",
    "/exit": "leave",
}
KEYS = {
    "Enter": "send; while the agent works, queue for its next step",
    "Alt+Enter, Ctrl+J": "new line",
    "Ctrl+C, Esc": "stop the turn; when idle, Ctrl+C clears the line",
    "Ctrl+D": "leave",
    "Shift+Tab": "next mode",
    "Up, Ctrl+R": "history; search it",
    "Ctrl+G": "edit the message in $EDITOR",
    "@path": "attach a file (Tab completes)",
    "!command": "run it yourself and share the output",
}
