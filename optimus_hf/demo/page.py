"""The page's layout. Text is shown only in text boxes and pictures, never as Markdown or HTML."""

import html
from collections.abc import Callable
from functools import wraps
from typing import Any

import gradio as gr

from ..space import PATH_METHODS
from .actions import MAX_SAMPLES, MAX_STEPS, MAX_STRENGTH, POSITIONS, Actions

_PRESENT = "A girl is singing.\nThe children are playing outside.\nHe opens the door.\nWe like this song."
_PAST = "A girl was singing.\nThe children were playing outside.\nHe opened the door.\nWe liked this song."
_MAPPED = """A dog runs across the field.
Two puppies play in the grass.
A cat sleeps on the sofa.
The chef is making soup.
We had fish for dinner.
Where is the station?
What time does the train leave?
She plays the violin.
The band is on the stage."""


def build_page(actions: Actions) -> gr.Blocks:
    with gr.Blocks(title="optimus-hf", analytics_enabled=False) as page:
        gr.Markdown("# Sentences as points in a smooth space")
        for title, add_controls in (
            ("Interpolate", _interpolate),
            ("Reconstruct", _reconstruct),
            ("Analogy", _analogy),
            ("Edit", _edit),
            ("Sample", _sample),
            ("Map", _map),
        ):
            with gr.Tab(title, render_children=True):  # a tab built on first opening can lose what is typed then
                add_controls(actions)
    return page


def _interpolate(actions: Actions) -> None:
    with gr.Row():
        a = gr.Textbox("A man is playing a guitar.", label="From")
        b = gr.Textbox("Two children swim in a lake.", label="To")
    with gr.Row():
        with gr.Column():
            steps = gr.Slider(2, MAX_STEPS, 7, step=1, label="Steps")
            method = gr.Radio(list(PATH_METHODS), value="gradual", label="Method")
            button = gr.Button("Show the path", variant="primary")
            position = gr.Slider(
                0, 1, 0, step=1 / POSITIONS, label="Position", info="Drag it to move from one to the other."
            )
            here = _result("At that position")
        path = _result("The path", lines=12)
    _connect([button.click, a.submit, b.submit], actions.interpolate, [a, b, steps, method], path)
    inputs = [a, b, position, steps, method]
    _connect([button.click, position.input], actions.blend, inputs, here, trigger_mode="always_last")


def _reconstruct(actions: Actions) -> None:
    sentence = gr.Textbox("My neighbour bakes bread every morning.", label="Sentence to reconstruct")
    refine = gr.Checkbox(False, label="Refine", info="Search for a latent that decodes exactly. It takes seconds.")
    button = gr.Button("Encode, then decode", variant="primary")
    written, changes = _result("Reconstruction"), _result("Changed words, in brackets")
    decoded = _connect([button.click, sentence.submit], actions.reconstruct, [sentence, refine], written)
    decoded.success(_guarded(actions.changes), [sentence, written], changes, api_name="changes", concurrency_limit=None)


def _analogy(actions: Actions) -> None:
    with gr.Row():
        a = gr.Textbox("A man is running.", label="A")
        b = gr.Textbox("Two men are running.", label="B")
    c = gr.Textbox("A girl is reading a book.", label="C")
    button = gr.Button("Complete the analogy", variant="primary")
    _connect([button.click, c.submit], actions.analogy, [a, b, c], _result("A is to B as C is to"))


def _edit(actions: Actions) -> None:
    with gr.Row():
        without = gr.Textbox(_PRESENT, label="Without the attribute", info="One example a line.", lines=4)
        having = gr.Textbox(_PAST, label="With the attribute", info="Similar sentences work best.", lines=4)
    sentence = gr.Textbox("The dog is sleeping in the garden.", label="Sentence to edit")
    strength = gr.Slider(-MAX_STRENGTH, MAX_STRENGTH, 1.5, step=0.1, label="Strength")
    button = gr.Button("Apply the attribute", variant="primary")
    _connect([button.click, sentence.submit], actions.edit, [sentence, without, having, strength], _result("Edited"))


def _sample(actions: Actions) -> None:
    with gr.Row():
        count = gr.Slider(1, MAX_SAMPLES, 8, step=1, label="Sentences")
        seed = gr.Number(lambda: None, label="Seed", info="Leave it empty for new sentences each time.", precision=0)
    button = gr.Button("Write new sentences", variant="primary")
    _connect([button.click], actions.sample, [count, seed], _result("Samples", lines=8))


def _map(actions: Actions) -> None:
    text = gr.Textbox(_MAPPED, label="Sentences to map", info="One a line.", lines=5)
    button = gr.Button("Draw the map", variant="primary")
    _connect([button.click], actions.map, [text], gr.Plot(label="Map", show_label=False, format="png"))


def _result(label: str, lines: int = 1) -> gr.Textbox:
    return gr.Textbox(label=label, lines=lines, max_lines=MAX_STEPS + 4, interactive=False)


def _guarded(action: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(action)
    def answer(*values: Any) -> Any:
        try:
            return action(*values)
        except ValueError as error:  # Gradio shows the message as HTML, and it may quote what was typed
            raise gr.Error(html.escape(str(error)), print_exception=False) from None

    return answer


def _connect(events: list[Any], action: Callable[..., Any], inputs: list[Any], output: Any, **options: Any) -> Any:
    # With no limit here, a refusal does not wait in line behind the requests that are using the model.
    return gr.on(events, _guarded(action), inputs, output, api_name=action.__name__, concurrency_limit=None, **options)
