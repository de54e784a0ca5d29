/* The flame graph, with its root at the top. The canvas is only as tall as the part that is scrolled to. */
/* exported FlameGraph */

const FRAME_HEIGHT = 18;
const NARROWEST_FRAME = 1;

/** @typedef {{frame: Frame, x: number, width: number}} Box */
/** @typedef {Box & {frames: Frame[]}} Sliver Below its frame: the children that are too narrow to draw. */

class FlameGraph {
    /** @param {Scene} scene @param {ChangeView} change */
    constructor(scene, change) {
        this.scene = scene;
        this.change = change;
        this.canvas = byId("flame", HTMLCanvasElement);
        this.scroller = byId("scroller");
        this.tooltip = byId("tooltip");
        /** @type {Box[][]} By depth, from left to right. */
        this.levels = [];
        /** @type {Sliver[]} */
        this.slivers = [];
        this.zoomed = scene.tree.root;
        /** The graph scrolls when this changes, and stays put for a new filter or range. */
        this.place = "";
        /** Where the keyboard is. */
        this.cursor = this.zoomed;

        this.canvas.onpointermove = event => this.hover(event);
        this.canvas.onpointerleave = () => this.hover(null);
        this.canvas.onclick = event => this.zoomTo(this.frameAt(event));
        this.canvas.onkeydown = event => this.press(event);
        this.canvas.onfocus = this.canvas.onblur = this.scroller.onscroll = () => this.draw();
        new ResizeObserver(() => this.show(this.scene)).observe(this.scroller);
    }

    /** @param {Scene} scene */
    show(scene) {
        const { tree, view } = scene, zoomed = tree.find(view.zoom);
        const place = JSON.stringify([tree.pathOf(zoomed), view.invert, view.split, view.focus]);

        if (zoomed !== this.zoomed)
            this.cursor = zoomed;
        this.scene = scene;
        this.zoomed = zoomed;
        this.layOut();
        byId("empty").hidden = tree.root.rows.length > 0;
        byId("extent").style.height = `${Math.max(this.levels.length * FRAME_HEIGHT, this.scroller.clientHeight)}px`;
        this.canvas.style.height = `${this.scroller.clientHeight}px`;
        if (place === this.place)
            this.draw();
        else
            this.moveTo(zoomed, 6);
        this.place = place;
        this.hover(null);
    }

    layOut() {
        const { tree, subset } = this.scene, width = this.canvas.clientWidth;
        const scale = width / subset.size(this.zoomed.total);

        this.levels = [];
        this.slivers = [];
        for (let frame = this.zoomed.parent; frame; frame = frame.parent)
            this.levels[frame.depth] = [{ frame, x: 0, width }];
        for (let level = [{ frame: this.zoomed, x: 0, width }]; level.length;) {
            this.levels.push(level);
            level = level.flatMap(({ frame: parent, x }) => {
                const boxes = [];
                const sliver = { frame: parent, x, width: 0, frames: /** @type {Frame[]} */ ([]) };

                for (const frame of tree.childrenOf(parent)) {
                    const size = subset.size(frame.total) * scale;

                    if (size >= NARROWEST_FRAME) {
                        boxes.push({ frame, x: sliver.x, width: size });
                        sliver.x += size;
                    } else {
                        sliver.width += size;
                        sliver.frames.push(frame);
                    }
                }
                if (sliver.width >= NARROWEST_FRAME)
                    this.slivers.push(sliver);
                return boxes;
            });
        }
        this.levels.push([]);
    }

    draw() {
        const top = this.scroller.scrollTop, first = Math.floor(top / FRAME_HEIGHT);
        const context = clearCanvas(this.canvas), ink = cssColor("ink");
        const last = Math.ceil((top + this.canvas.clientHeight) / FRAME_HEIGHT);

        for (const box of this.levels.slice(first, last).flat())
            this.drawBox(context, box, box.frame.depth * FRAME_HEIGHT - top, ink);

        context.globalAlpha = 1;
        for (const sliver of this.slivers.filter(({ frame }) => frame.depth + 1 >= first && frame.depth < last))
            this.drawSliver(context, sliver, (sliver.frame.depth + 1) * FRAME_HEIGHT - top);
    }

    /** Shows which part of it has matches, unless a frame above it accounts for them.
     * @param {CanvasRenderingContext2D} context @param {Sliver} sliver @param {number} y */
    drawSliver(context, { frame, frames, x, width }, y) {
        const { palette, matches, subset } = this.scene;

        context.fillStyle = palette.noise;
        context.fillRect(x, y, width - 0.5, FRAME_HEIGHT / 2);
        if (!matches || this.hasMatchAbove(frame))
            return;

        const rows = frames.flatMap(narrow => narrow.rows);
        const part = subset.size(subset.sum(rows.filter(row => matches.rows[row]))) / subset.size(subset.sum(rows));
        context.fillStyle = palette.match;
        context.fillRect(x, y, part && Math.max(1, part * width), FRAME_HEIGHT / 2);
    }

    /** @param {Frame} frame */
    isMatch({ id, parent }) {
        return parent && this.scene.matches && this.scene.matches.functions[id];
    }

    /** @param {Frame} frame */
    hasMatchAbove(frame) {
        for (let at = frame; at.parent; at = at.parent)
            if (this.isMatch(at))
                return true;
        return false;
    }

    /** @param {CanvasRenderingContext2D} context @param {Box} box @param {number} y @param {string} ink */
    drawBox(context, { frame, x, width }, y, ink) {
        const { palette, matches, subset, view } = this.scene, { name, title } = subset.profile.functions[frame.id];
        const isMatch = this.isMatch(frame);
        const isDim = !isMatch && (matches || frame.depth < this.zoomed.depth);
        const left = Math.round(x), inner = Math.max(1, Math.round(x + width) - left - (width > 4 ? 1 : 0));

        context.globalAlpha = isDim ? 0.45 : 1;
        context.fillStyle = isMatch ? palette.match : palette.ofFrame(frame, subset);
        context.fillRect(left, y, inner, FRAME_HEIGHT - 1);
        context.globalAlpha = isDim ? 0.75 : 1;
        context.fillStyle = context.strokeStyle = ink;
        if (frame === this.cursor && this.canvas.matches(":focus-visible")) {
            context.lineWidth = 2;
            context.strokeRect(left + 1, y + 1, inner - 2, FRAME_HEIGHT - 3);
        } else if (frame.parent && title === view.function) {
            context.fillRect(left, y + FRAME_HEIGHT - 3, inner, 2);
        }
        if (inner < 28)
            return;

        const note = !subset.profile.compares ? formatShare(subset.share(frame.total))
            : frame.total[OWN] ? formatChange(subset, frame.total) : "gone";
        const noteWidth = context.measureText(note).width, middle = y + FRAME_HEIGHT / 2;
        context.fillText(fitText(context, name, inner - 8), left + 4, middle);
        if (frame.parent && context.measureText(name).width + noteWidth + 20 < inner) {
            context.globalAlpha *= 0.7;
            context.fillText(note, left + inner - noteWidth - 4, middle);
        }
    }

    /** @param {MouseEvent} event */
    frameAt({ offsetX, offsetY }) {
        const level = this.levels[Math.floor((offsetY + this.scroller.scrollTop) / FRAME_HEIGHT)] || [];
        const box = level.find(({ x, width }) => offsetX >= x && offsetX < x + width);

        return box && box.frame;
    }

    /** Returns a frame's name, and the facts about it.
     * @param {Frame} frame */
    describe(frame) {
        const { subset, tree, view } = this.scene, { profile } = subset;
        const { name, module, kind } = profile.functions[frame.id];
        const isCode = kind !== "mark" && kind !== "label";
        /** @param {Pair} amounts */
        const text = amounts => profile.compares ? describeChange(subset, amounts)
            : `${formatShare(subset.share(amounts))} (${formatAmount(amounts[OWN], profile.unit)})`;
        const facts = [`total ${text(frame.total)}`];

        if (profile.compares && !frame.parent)
            facts.push([BASE, OWN].map(side => formatAmount(frame.total[side], profile.runs[side].unit)).join(" → "));
        if (isCode && !view.invert)
            facts.push(`self ${text(tree.selfOf(frame))}`);
        if (profile.waitKinds && frame.rows.length)
            facts.push(describeKinds(subset.kindsOf(frame)));
        if (isCode)
            facts.push([kind, frame.isInlined && "inlined", module].filter(Boolean).join(", "));
        return { name, facts };
    }

    /** @param {Frame} frame */
    showStatus(frame) {
        const { name, facts } = this.describe(frame);

        byId("status").replaceChildren(make("b", {}, name), ` ${facts.join(" · ")}`);
    }

    /** @param {PointerEvent?} event */
    hover(event) {
        const frame = event && this.frameAt(event), { tooltip } = this;

        this.showStatus(this.cursor);
        this.canvas.style.cursor = frame ? "pointer" : "";
        tooltip.hidden = !frame;
        if (!frame)
            return;

        const { name, facts } = this.describe(frame);
        showTooltip(event, name, facts);
    }

    /** @param {Frame | null | undefined} frame */
    zoomTo(frame) {
        if (!frame)
            return;

        const { title, kind } = this.scene.subset.profile.functions[frame.id];
        this.change({ zoom: this.scene.tree.pathOf(frame), function: frame.parent && kind !== "label" ? title : "" });
    }

    /** Moves the cursor, and scrolls to it.
     * @param {Frame | null | undefined} frame @param {number} below How many more levels should be in sight. */
    moveTo(frame, below = 1) {
        if (!frame)
            return;

        const { scroller } = this, y = frame.depth * FRAME_HEIGHT;
        this.cursor = frame;
        scroller.scrollTop =
            Math.min(y, Math.max(scroller.scrollTop, y + (below + 1) * FRAME_HEIGHT - scroller.clientHeight));
        this.draw();
        this.showStatus(frame);
    }

    /** Siblings that are too narrow to draw can be reached too.
     * @param {number} step */
    beside(step) {
        const { cursor } = this, drawn = (this.levels[cursor.depth] || []).map(box => box.frame);
        const siblings = (cursor.depth > this.zoomed.depth && cursor.parent && cursor.parent.children) || [];
        const lastDrawn = drawn.includes(cursor) ? cursor : siblings.filter(frame => drawn.includes(frame)).pop();

        return siblings[siblings.indexOf(cursor) + step] || (lastDrawn && drawn[drawn.indexOf(lastDrawn) + step]);
    }

    /** Goes through the matches that are drawn, the widest first.
     * @param {number} step */
    nextMatch(step) {
        const frames = this.levels.flat().filter(({ frame }) => this.isMatch(frame))
            .sort((a, b) => b.width - a.width).map(box => box.frame);
        const index = frames.indexOf(this.cursor);

        this.canvas.focus();
        this.moveTo(frames[index < 0 ? 0 : (index + step + frames.length) % frames.length]);
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const { cursor, zoomed } = this, { tree } = this.scene;

        runKey(event, {
            ArrowUp: () => this.moveTo(cursor.parent),
            ArrowDown: () => this.moveTo(
                cursor.depth < zoomed.depth ? this.levels[cursor.depth + 1][0].frame : tree.childrenOf(cursor)[0]),
            ArrowLeft: () => this.moveTo(this.beside(-1)),
            ArrowRight: () => this.moveTo(this.beside(1)),
            Enter: () => this.zoomTo(cursor),
            Backspace: () => this.zoomTo(zoomed.parent),
            Escape: () => this.zoomTo(tree.root),
        });
    }
}

/** @param {CanvasRenderingContext2D} context @param {string} text @param {number} room */
function fitText(context, text, room) {
    let fitted = text;

    for (let length = text.length, width; length > 0 && (width = context.measureText(fitted).width) > room;) {
        length = Math.min(length - 1, Math.floor(length * room / width));
        fitted = `${text.slice(0, length)}…`;
    }
    return fitted;
}
