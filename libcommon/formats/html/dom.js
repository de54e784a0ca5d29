/* Finding and making elements. Text reaches the page only as text nodes, never as markup. */
/* exported byId make swatch showTooltip clearCanvas cssColor runKey */

/** @template {HTMLElement} T @param {string} id @param {new () => T} type @returns {T} */
function byId(id, type = /** @type {new () => T} */ (HTMLElement)) {
    const element = document.getElementById(id);

    if (!(element instanceof type))
        throw new Error(`the page lacks #${id}`);
    return element;
}

/** @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {(Node | string)[]} children */
function make(tag, properties, ...children) {
    const element = document.createElement(tag);

    element.append(...children);
    return Object.assign(element, properties);
}

/** @param {string} color */
function swatch(color) {
    const element = make("i", {});

    element.style.background = color;
    return element;
}

/** @param {MouseEvent} event @param {string} name @param {string[]} facts */
function showTooltip(event, name, facts) {
    const tooltip = byId("tooltip");

    tooltip.hidden = false;
    tooltip.replaceChildren(make("b", {}, name), ...facts.map(fact => make("div", {}, fact)));
    tooltip.style.left = "0";

    const { offsetWidth, offsetHeight } = tooltip, below = event.clientY + 18;
    tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - offsetWidth - 8)}px`;
    tooltip.style.top = `${below + offsetHeight < innerHeight ? below : event.clientY - offsetHeight - 8}px`;
}

/** Returns a context that draws in CSS pixels, at the screen's resolution.
 * @param {HTMLCanvasElement} canvas */
function clearCanvas(canvas) {
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    return context;
}

/** @param {string} name Of a variable in page.css. */
function cssColor(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Runs the action for a key, if there is one. With Ctrl, Alt or Meta, a key is the browser's.
 * @param {KeyboardEvent} event @param {Record<string, (() => void) | undefined>} actions */
function runKey(event, actions) {
    const action = actions[event.key];

    if (!action || event.ctrlKey || event.metaKey || event.altKey)
        return;
    event.preventDefault();
    action();
}
