"""What `check` prints."""

from dataclasses import astuple

from deconfound.report.console import say
from deconfound.report.table import Table
from deconfound.report.terminal import print_perturbations, print_table
from deconfound.runtime.preview import Preview


def print_preview(preview: Preview) -> None:
    for methods, prompt in preview.prompts:
        say(f"Prompt for {', '.join(methods)}", "bold")
        for message in prompt:
            text = message["content"].replace("\n", "\n" + " " * 13)
            say(f"  {message['role']:>9}: {text}", "dim" if message is not prompt[-1] else None)
        say()
    say("A run picks the demonstrations nearest to each example; those above are drawn at random.\n")
    variants = ", ".join(f"{count:,} {name}" for name, count in preview.variants.items())
    say(f"Examples: {sum(preview.variants.values()):,} ({variants}).")
    say(f"Candidates for demonstrations: {preview.candidates:,}.")
    print_perturbations(preview.perturbations)
    header = ["method", "generations", "prompt tokens", "generated tokens, at most"]
    print_table(Table("cost", "Estimated cost of answering", header, list(map(astuple, preview.costs))))
    for note in preview.notes:
        say(note, "yellow")
    say("The job is ready to run.", "green")
