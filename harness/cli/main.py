"""The command line's arguments. Nothing else is imported until they have been parsed."""

import argparse
import gc
import os
import sys

from harness import __version__

# Each command, with the fewest and most words that may follow it.
COMMANDS = {
    "demo": (0, 0),
    "plan": (1, 1000),
    "execute": (1, 1),
    "undo": (0, 0),
    "redo": (0, 0),
    "sessions": (0, 0),
    "show": (0, 1),
    "replay": (0, 1),
    "doctor": (0, 0),
}
USAGE = """A coding agent that you can always stop and take back.

commands:
  mini-harness [PROMPT]      talk to the agent
  mini-harness -p PROMPT     one turn, no questions; piped input joins the prompt
  mini-harness demo          watch a scripted model fix a bug; needs no key
  mini-harness plan TASK     write a plan to plans/
  mini-harness execute PLAN  carry out a plan that you approved
  mini-harness undo | redo   take back this workspace's last turn; put it back
  mini-harness sessions      list this workspace's sessions
  mini-harness show [ID]     print a session's transcript
  mini-harness replay [ID]   judge a recorded session again, with no side effects
  mini-harness doctor        test the endpoint, the sandbox and search"""
STATUSES = (
    "exit status: 0 done, 1 error, 2 bad usage or configuration,\n3 check failed, budget spent or approval needed, "
    "130 interrupted"
)


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        "mini-harness",
        "%(prog)s [COMMAND | PROMPT] [options]",
        USAGE,
        STATUSES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = made.add_argument
    add("words", nargs="*", help=argparse.SUPPRESS)
    add(
        "-p",
        "--print",
        nargs="?",
        const="",
        metavar="PROMPT",
        help="run one turn and print the reply",
    )
    add(
        "-c",
        "--continue",
        dest="latest",
        action="store_true",
        help="continue this workspace's latest session",
    )
    add("--resume", metavar="ID", help="continue another session")
    add("--json", action="store_true", help="print JSON: events, sessions or records")
    add("--workspace", metavar="DIR", help="the folder to work in (default: this one)")
    add("--version", action="version", version=f"mini-harness {__version__}")
    add = made.add_argument_group("model").add_argument
    add(
        "--provider",
        metavar="NAME",
        help="deepseek, openai, openrouter, gemini, groq, mistral, vllm, llamacpp, ollama or lmstudio",
    )
    add("--model", metavar="NAME", help="the model (default: deepseek-flash)")
    add("--base-url", metavar="URL", help="any chat-completions endpoint")
    add("--effort", metavar="LEVEL", help="thinking effort, such as none, low or high")
    add(
        "--context-window",
        type=int,
        metavar="N",
        help="the model's context size, in tokens",
    )
    add = made.add_argument_group("safety").add_argument
    add("--mode", help="read, yn (default: asks first) or auto")
    add(
        "--sandbox",
        metavar="NAME",
        help="auto (default), bubblewrap, landlock, seatbelt or off",
    )
    add(
        "--no-network",
        dest="network",
        action="store_const",
        const=False,
        help="cut commands and fetch off",
    )
    add("--check", metavar="CMD", help="a command that must pass before a turn is done")
    add(
        "--scope",
        action="append",
        metavar="GLOB",
        help="the only files that may change; repeatable",
    )
    add = made.add_argument_group("budgets for one turn").add_argument
    add("--max-steps", type=int, metavar="N", help="model replies (default: 50)")
    add("--max-tokens", type=int, metavar="N", help="input and output tokens")
    add("--max-seconds", type=float, metavar="N", help="wall time")
    add("--max-cost", type=float, metavar="USD", help="cost in dollars")
    return made


def parse(argv: list[str] | None) -> argparse.Namespace:
    made = parser()
    args = made.parse_intermixed_args(argv)
    commands = (
        COMMANDS
        if args.print is None
        else ()
        if args.print
        else ("plan", "execute", "demo")
    )
    args.command = (
        args.words.pop(0) if args.words and args.words[0] in commands else None
    )
    if (
        not args.command
        and args.print is None
        and len(args.words) == 1
        and args.words[0].isalpha()
    ):
        from difflib import get_close_matches

        for near in get_close_matches(args.words[0], COMMANDS, 1, 0.85):
            made.error(f"there is no command {args.words[0]}. Did you mean {near}?")
    if args.command:
        fewest, most = COMMANDS[args.command]
        if len(args.words) < fewest:
            made.error(
                f"{args.command} needs {'a task' if args.command == 'plan' else 'the path of a plan'}"
            )
        if len(args.words) > most:
            made.error(
                f"too many words after {args.command}. If this is a prompt, put it in quotes"
            )
    if args.latest and args.resume:
        made.error("give -c or --resume, not both")
    args.text = " ".join(filter(None, [args.print, *args.words])).strip()
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse(argv)
    # Start-up makes a great many objects and no garbage, so the collector would only walk them over and over.
    gc.set_threshold(200_000)
    if not (sys.stdout and sys.stderr):
        return 141  # started with its output closed
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        from harness.cli.launch import launch

        status = launch(args)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 141
    finally:
        gc.freeze()  # spares the interpreter a last collection
