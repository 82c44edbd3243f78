"""The page's layout. Users' text reaches it only through `markup`, which escapes it."""

import html
import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

import gradio as gr

from ..saving.local_paths import without_folders
from ..space import PATH_METHODS
from . import examples, markup, results
from .actions import MAX_SAMPLES, MAX_STEPS, MAX_STRENGTH, MAX_VARIATIONS, POSITIONS, Actions
from .browser import SCRIPT, STYLE

logger = logging.getLogger(__name__)

_PARAGRAPH = "A sentence or a paragraph."
_ENDPOINTS = ("interpolate", "blend", "reconstruct", "changes", "analogy", "sample", "map", "search")


def build_page(actions: Actions) -> gr.Blocks:
    words = actions.example_words() if actions.forms else []
    first = {"Conjugate": _conjugate} if actions.forms else {"Edit": _edit, "Vary": _vary}
    tabs = first | {
        "Interpolate": _interpolate,
        "Reconstruct": _reconstruct,
        "Analogy": _analogy,
        "Sample": _sample,
        "Map": _map,
        "Search": _search,
    }
    with gr.Blocks(title="optimus-hf", analytics_enabled=False) as page:
        _html(markup.heading(actions.model_name, actions.unit))
        with gr.Tabs(overflow_behavior="wrap"):
            for title, add_controls in tabs.items():
                # A tab built on first opening can lose what is typed then.
                with gr.Tab(title, render_children=True, elem_classes="vae-tab"):
                    add_controls(actions, words)
        for name in (*(["conjugate"] if actions.forms else ["edit_by_name", "edit", "vary"]), *_ENDPOINTS):
            gr.api(_endpoint(getattr(actions, name)), api_name=name, concurrency_limit=None)
    return page


def appearance() -> dict[str, Any]:
    """Arguments for `launch`. Gradio's own hints, and white on its orange, have a contrast below 3."""
    theme = gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"]).set(
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_300",
        block_title_text_color="*neutral_800",
        block_info_text_size="*text_md",
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_hover="*primary_800",
    )
    return {"theme": theme, "css": STYLE, "head": f'<script type="module">{SCRIPT}</script>'}


def _edit(actions: Actions, words: list[str]) -> None:
    text = _line(examples.TO_EDIT, "Text to edit", _PARAGRAPH)
    origin = "Saved with the model." if actions.saved_edits else "Learned from a few built-in example pairs."
    name = gr.Radio([*actions.edits, results.OWN_EXAMPLES], value=actions.edits[0], label="Edit", info=origin)
    with gr.Row(elem_classes="vae-own"):
        without = _lines(examples.PAIRS["past"][0], "Without the attribute", "One example a line.")
        having = _lines(examples.PAIRS["past"][1], "With the attribute", "The same sentences work best.")
    strength = gr.Slider(-MAX_STRENGTH, MAX_STRENGTH, 1, step=0.1, label="Strength")
    _run("Apply the edit", results.edit, actions, [text, name, without, having, strength], name.input)


def _vary(actions: Actions, words: list[str]) -> None:
    text = _line(examples.TO_VARY, "Text to vary", _PARAGRAPH)
    with gr.Row():
        count = gr.Slider(1, MAX_VARIATIONS, 3, step=1, label="Variations")
        seed = _seed()
    _run("Say it in other words", results.vary, actions, [text, count, seed])


def _conjugate(actions: Actions, words: list[str]) -> None:
    text = _line(" ".join(words[3:]), "Words to conjugate", "With spaces between them.")
    info = f"The other tabs read and write the form {html.escape(actions.forms[0])}."
    source = gr.Radio(actions.forms, value=actions.forms[0], label="Their form", info=info)
    _run("Write every form", results.conjugate, actions, [text, source])


def _interpolate(actions: Actions, words: list[str]) -> None:
    with gr.Row(elem_classes="vae-asks"):
        ends = [_line(*end) for end in zip(words[-2:] or examples.ENDS, ["From", "To"], strict=True)]
    with gr.Row(elem_classes="vae-asks"):
        steps = gr.Slider(2, MAX_STEPS, 7, step=1, label="Steps")
        method = gr.Radio(list(PATH_METHODS), value="gradual", label="Method")
    position = gr.Slider(0, 1, 0, step=1 / POSITIONS, label="Position", info="Drag it from one end to the other.")
    _run("Show the path", results.interpolate, actions, [*ends, steps, method, position], position.input)


def _reconstruct(actions: Actions, words: list[str]) -> None:
    text = _line(words[0], "Word") if words else _line(examples.TO_RECONSTRUCT, "Text to reconstruct", _PARAGRAPH)
    refine = gr.Checkbox(False, label="Refine", info="If it comes back changed, search for a vector that is exact.")
    _run("Encode, then decode", results.reconstruct, actions, [text, refine])


def _analogy(actions: Actions, words: list[str]) -> None:
    first, second, third = words[:3] or examples.ANALOGY
    with gr.Row():
        boxes = [_line(first, "A"), _line(second, "B")]
    boxes.append(_line(third, "C", "A is to B as C is to the result."))
    _run("Complete the analogy", results.analogy, actions, boxes)


def _sample(actions: Actions, words: list[str]) -> None:
    with gr.Row():
        count = gr.Slider(1, MAX_SAMPLES, 8, step=1, label=f"{actions.unit.title()}s")
        seed = _seed()
    _run(f"Write new {actions.unit}s", results.sample, actions, [count, seed])


def _map(actions: Actions, words: list[str]) -> None:
    text = _lines(words or examples.COLLECTION, f"{actions.unit.title()}s to map", "One a line.")
    _run("Draw the map", results.draw_map, actions, [text])


def _search(actions: Actions, words: list[str]) -> None:
    query = _line(words[0] if words else examples.QUERY, "Query")
    text = _lines(words[1:] or examples.COLLECTION, f"{actions.unit.title()}s to search", "One a line.")
    _run("Find the nearest", results.search, actions, [query, text])


def _line(value: str, label: str, info: str | None = None) -> gr.Textbox:
    """A box that takes Enter, and grows with its text."""
    return gr.Textbox(value, label=label, info=info, lines=1, max_lines=12)


def _lines(values: list[str], label: str, info: str) -> gr.Textbox:
    return gr.Textbox("\n".join(values), label=label, info=info, lines=5, max_lines=9, autoscroll=False)


def _seed() -> gr.Number:
    return gr.Number(lambda: None, label="Seed", info="Leave it empty for new results each time.")


def _html(value: str = "", **options: Any) -> gr.HTML:
    return gr.HTML(value, apply_default_css=False, js_on_load=None, **options)


def _run(label: str, show: Callable[..., str], actions: Actions, inputs: list[Any], *events: Any) -> None:
    """Adds a tab's button and its result. An error takes the result's place, so there is never more than one."""

    def answer(*values: Any) -> str:
        try:
            return show(actions, *values)
        except ValueError as error:
            return markup.error(without_folders(str(error)))
        except Exception:
            logger.exception("A request to the page failed.")
            return markup.error("The model failed on this request. The server's log says why.")

    button = gr.Button(label, variant="primary")
    output = _html(html_template='<div aria-live="polite">${value}</div>', elem_classes="vae-out", min_height=60)
    gr.on(
        [button.click, *(box.submit for box in inputs if isinstance(box, gr.Textbox)), *events],
        answer,
        inputs,
        output,
        preprocess=False,  # the actions check every value, where Gradio's own checks would pile up as toasts
        trigger_mode="always_last",
        show_progress="minimal",
        api_visibility="private",
        concurrency_limit=None,  # so that a refusal does not wait behind the requests that are using the model
    )


def _endpoint(action: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(action)
    def answer(*values: Any) -> Any:
        try:
            return action(*values)
        except ValueError as error:  # Gradio shows the message as HTML, and it may quote what was typed
            raise gr.Error(html.escape(without_folders(str(error))), print_exception=False) from None

    return answer
