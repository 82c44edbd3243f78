"""What runs in the browser. It is all inline, so the page loads nothing from another host."""

STYLE = """
:root { --vae-mark: #fde68a; --vae-accent: #1d4ed8; --vae-on-accent: #fff; --vae-error: #b91c1c; }
.dark { --vae-mark: #713f12; --vae-accent: #93c5fd; --vae-on-accent: #000; --vae-error: #fca5a5; }
.gradio-container .app { max-width: 1040px !important; padding-inline: clamp(8px, 2vw, 32px) !important; }
.vae-tab, .gradio-container .html-container { padding-inline: 0 !important; }
.gradio-container [role="tab"][aria-selected="true"] { color: var(--vae-accent) !important; }
.vae-tab:not(:has(input[value="from my examples"]:checked)) .vae-own { display: none; }
.vae-tab textarea { font-size: 16px; }  /* or a phone zooms in on focus */

.vae-result, .vae-error { border: 1px solid var(--border-color-primary); border-radius: 8px; padding: 12px; }
.vae-result { font-size: 16px; overflow-wrap: anywhere; }
.vae-result mark { background: var(--vae-mark); color: inherit; font-weight: 600; border-radius: 3px; }
.vae-out p.vae-error { border-color: var(--vae-error); color: var(--vae-error); overflow-wrap: anywhere; }
p.vae-note { color: var(--body-text-color-subdued); font-size: 14px; margin: 6px 0; overflow-wrap: anywhere; }
h1:has(+ .vae-note) { font-size: 24px; font-weight: 600; line-height: 1.2; }
.vae-here { font-size: 19px; padding-bottom: 10px; border-bottom: 1px solid var(--border-color-primary); }
.vae-result ol { list-style: decimal; margin: 0; padding-left: 2em; }
.vae-result li { padding: 4px 6px; border-radius: 4px; }
.vae-lines:has(li:only-child) { list-style: none; padding: 0; }
.vae-lines li:only-child { padding-left: 0; }
.vae-result li[aria-current="true"] { box-shadow: inset 0 0 0 2px var(--vae-accent); }
.vae-table { overflow-x: auto; }
.vae-table th, .vae-table td {
    padding: 4px 16px 4px 0; text-align: left; border-bottom: 1px solid var(--border-color-primary);
}
.vae-table :is(th, td):not(:first-child), .vae-table table:has(th:nth-child(3)) { white-space: nowrap; }
.vae-tools { display: flex; gap: 8px; margin-top: 10px; }
.vae-tools button {
    min-width: 80px; padding: 8px 14px; border-radius: 6px; font-size: 14px; font-weight: 600;
    background: var(--button-secondary-background-fill); color: var(--button-secondary-text-color);
}

.vae-map { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start; }
.vae-map > * { flex: 1 1 320px; min-width: 0; }
.vae-frame { max-width: 520px; padding: 16px; border-radius: 8px; background: var(--background-fill-secondary); }
.vae-points { position: relative; aspect-ratio: 1; container-type: inline-size; }
.vae-points button {
    position: absolute; transform: translate(-50%, 50%); width: min(30px, 10.4cqw); aspect-ratio: 1;
    border: 1px solid var(--vae-accent); border-radius: 50%; font-size: 13px; line-height: 1; white-space: nowrap;
    background: var(--background-fill-primary); color: var(--body-text-color);
}
.vae-points button.vae-near { background: var(--vae-mark); border-width: 2px; }
.vae-points button[aria-current="true"] { background: var(--vae-accent); color: var(--vae-on-accent); }
.vae-readout { min-height: 5em; padding-top: 6px; white-space: pre-line; font-size: 15px; }
.vae-readout::first-line { font-weight: 600; }
.vae-legend { font-size: 15px; }
.vae-legend small { color: var(--body-text-color-subdued); font-size: 13px; white-space: nowrap; }
"""

# Results are replaced as a whole, so the listeners are the document's. Text moves only as `textContent`.
SCRIPT = r"""
async function copy(button) {
    try {
        await navigator.clipboard.writeText(button.dataset.copy);
    } catch {  // browsers keep that API from plain HTTP, except on this machine
        const box = Object.assign(document.createElement("textarea"), {value: button.dataset.copy, readOnly: true});
        button.after(box);
        box.select();
        const copied = document.execCommand("copy");
        box.remove();
        button.focus();
        if (!copied) return void (button.textContent = "The browser refused");
    }
    button.textContent = "Copied";
    setTimeout(() => button.textContent = "Copy", 2000);
}

function download(button) {
    const file = new Blob(["\ufeff", button.dataset.csv], {type: "text/csv"});  // Excel needs the mark to read UTF-8
    const link = Object.assign(document.createElement("a"), {href: URL.createObjectURL(file)});
    link.download = button.dataset.name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function select(event) {
    const chosen = event.target.closest?.(".vae-map [data-row]");
    if (!chosen) return;
    const map = chosen.closest(".vae-map"), row = chosen.dataset.row;
    const markers = map.querySelectorAll(".vae-points button"), nearest = markers[row].dataset.nearest.split(" ");
    for (const part of map.querySelectorAll("[data-row]")) {
        part.setAttribute("aria-current", part.dataset.row === row);
        part.classList.toggle("vae-near", nearest.includes(part.dataset.row));
    }
    const [own, ...others] = [row, ...nearest].map(index => markers[index].getAttribute("aria-label"));
    map.querySelector(".vae-readout").textContent = [own, ...others.map(other => `near ${other}`)].join("\n");
}

function hideStale() {  // by comparing, so that an answer that arrives after its question has changed is hidden too
    for (const answer of document.querySelectorAll("[data-asked]")) {
        const controls = ".vae-asks :is(textarea, input[type=number], input:checked)";
        const now = [...answer.closest(".vae-tab").querySelectorAll(controls)]
            .map(control => control.type === "number" ? control.valueAsNumber : control.value);
        answer.hidden = JSON.parse(answer.dataset.asked).some((value, index) => value !== now[index]);
    }
}

const changes = {childList: true, subtree: true, attributeFilter: ["data-asked"]};
new MutationObserver(hideStale).observe(document.body, changes);
for (const name of ["input", "click", "focusout"]) document.addEventListener(name, () => setTimeout(hideStale));
for (const name of ["click", "mouseover", "focusin"]) document.addEventListener(name, select);
document.addEventListener("click", event => {
    const button = event.target.closest(".vae-tools button");
    if (button) ("copy" in button.dataset ? copy : download)(button);
});
document.addEventListener("keydown", event => {  // Gradio takes Enter in text boxes, but not beside a slider
    if (event.key === "Enter" && event.target.matches(".vae-tab input[type=number]")) {
        event.target.closest(".vae-tab").querySelector("button.primary").click();
    }
});
"""
