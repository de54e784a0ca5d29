/* The strip of time: a bar for each bin, and the range that the rest of the page is limited to. */
/* exported Timeline */

const AXIS_HEIGHT = 16;
const SHORTEST_BIN = 10;

/** Returns the least of 1, 2, 5, 10, 20 and so on that is as large.
 * @param {number} least */
function roundUp(least) {
    const power = 10 ** Math.floor(Math.log10(least));

    return power * ([1, 2, 5].find(factor => factor * power >= least) || 10);
}

class Timeline {
    /** @param {Scene} scene @param {ChangeView} change */
    constructor(scene, change) {
        const { runs: [run], ticks } = scene.subset.profile;

        this.scene = scene;
        this.change = change;
        this.canvas = byId("strip", HTMLCanvasElement);
        this.duration = ticks.times.reduce((most, time, tick) => Math.max(most, time + ticks.durations[tick]),
            run.start && Math.round(1000 * (run.end - run.start)));
        /** What the timeline had no room for, or no time for. No range holds it. */
        this.missing = sumOf(run.rows.values) - sumOf(ticks.values);
        /** What is shown, in milliseconds and in whole bins. */
        this.from = this.to = this.bin = 0;
        /** @type {{time: number, hasMoved: boolean}?} */
        this.drag = null;
        this.update = cached(() => this.refresh());

        byId("timeline").hidden = false;
        byId("magnify").onclick = () => this.magnify();
        this.canvas.onkeydown = event => this.press(event);
        this.canvas.onpointerdown = event => this.grab(event);
        this.canvas.onpointermove = event => this.dragTo(event);
        this.canvas.onpointerup = this.canvas.onpointercancel = event => this.drop(event);
        /** @type {Lanes?} */
        this.lanes = Lanes.create(this);
        new ResizeObserver(() => this.show(this.scene)).observe(this.canvas);
    }

    /** @param {Scene} scene */
    show(scene) {
        this.scene = scene;
        this.update(scene.subset, scene.matches, scene.palette, scene.view.span, this.canvas.clientWidth);
        if (this.lanes)
            this.lanes.show();
    }

    refresh() {
        const { view, subset } = this.scene, { ticks, unit } = subset.profile, range = parseRange(view.range);
        const [from, to] = parseRange(view.span) || [0, this.duration];
        const times = new Set(ticks.times.filter(time => time >= from && time < to));

        /* A bin is wide enough to see, and to hold a few samples. */
        const binCount = Math.max(50, Math.min(this.canvas.clientWidth / 4, times.size / 2));
        this.bin = roundUp(Math.max(SHORTEST_BIN, (to - from) / binCount));
        this.from = Math.floor(from / this.bin) * this.bin;
        this.to = Math.ceil(to / this.bin) * this.bin;

        const peak = this.draw();
        byId("strip-status").replaceChildren(
            range ? make("b", {}, `${formatTime(range[0])} to ${formatTime(range[1])}`) : "Drag to choose a range",
            ` · a bar is ${formatAmount(this.bin, "milliseconds")}, and the tallest has ${formatAmount(peak, unit)}`,
            this.missing > 0 ? make("b", {}, ` · not on the timeline: ${formatAmount(this.missing, unit)}`) : "");
        byId("magnify").hidden = !range && !view.span;
        byId("magnify").textContent = range && view.range !== view.span ? "Magnify" : "Show all";
    }

    /** @param {(row: number) => unknown} isCounted */
    sumBins(isCounted) {
        const { from, to, bin } = this, { profile } = this.scene.subset, { rows, times, durations } = profile.ticks;
        const sums = new Float64Array((to - from) / bin);

        times.forEach((time, tick) => {
            const end = isCounted(rows[tick]) ? Math.min(to, time + durations[tick]) : 0;

            for (let at = Math.max(from, time - time % bin); at < end; at += bin)
                sums[(at - from) / bin] += profile.valueBetween(tick, at, at + bin);
        });
        return sums;
    }

    /** Returns the largest bin's sum. */
    draw() {
        const { subset: { passes, profile }, matches, palette, view } = this.scene, range = parseRange(view.range);
        const context = clearCanvas(this.canvas);
        const width = this.canvas.clientWidth, height = this.canvas.clientHeight - AXIS_HEIGHT;
        /** @param {number} time */
        const xOf = time => Math.round((time - this.from) / (this.to - this.from) * width);
        const sums = this.sumBins(row => passes[row]), peak = Math.max(...sums);
        /** @param {Float64Array} bars @param {string} color @param {Float64Array} [below] */
        const drawBars = (bars, color, below) => {
            context.fillStyle = color;
            bars.forEach((sum, i) => {
                const time = this.from + i * this.bin, size = sum && Math.max(1, sum / peak * (height - 4));
                const bottom = height - (below ? below[i] / peak * (height - 4) : 0);

                context.globalAlpha = !range || (time + this.bin > range[0] && time < range[1]) ? 1 : 0.35;
                context.fillRect(xOf(time), bottom - size, xOf(time + this.bin) - xOf(time) - 1, size);
            });
            context.globalAlpha = 1;
        };

        context.fillStyle = cssColor("panel");
        context.fillRect(0, 0, width, height);
        context.fillStyle = cssColor("chosen");
        if (range)
            context.fillRect(xOf(range[0]), 0, xOf(range[1]) - xOf(range[0]), height);

        const { waitKinds } = profile, below = new Float64Array(sums.length);
        if (!waitKinds)
            drawBars(sums, cssColor("strip"));
        for (const kind of profile.presentWaitKinds()) {
            const bars = this.sumBins(row => passes[row] && waitKinds && waitKinds[row] === kind);

            drawBars(bars, palette.waits[kind], below);
            bars.forEach((sum, i) => below[i] += sum);
        }
        if (matches)
            drawBars(this.sumBins(row => passes[row] && matches.rows[row]), cssColor("match"));
        context.fillStyle = cssColor("accent");
        for (const time of range || [])
            context.fillRect(xOf(time) - 1, 0, 2, height);

        const step = roundUp(Math.max(this.bin, (this.to - this.from) * 80 / Math.max(width, 80)));
        context.fillStyle = cssColor("faint");
        for (let time = Math.ceil(this.from / step) * step; time < this.to; time += step) {
            context.fillRect(xOf(time), height, 1, 5);
            context.fillText(formatTime(time), xOf(time) + 4, height + AXIS_HEIGHT / 2 + 2);
        }
        return peak;
    }

    /** Returns the start of the bin under the pointer.
     * @param {PointerEvent} event */
    binAt({ offsetX }) {
        const count = (this.to - this.from) / this.bin;
        const index = Math.floor(offsetX / this.canvas.clientWidth * count);

        return this.from + this.bin * Math.max(0, Math.min(count - 1, index));
    }

    /** @param {PointerEvent} event On the strip, or on a lane, which is as wide. */
    grab(event) {
        this.drag = event.button ? null : { time: this.binAt(event), hasMoved: false };
        this.canvas.setPointerCapture(event.pointerId);
    }

    /** @param {PointerEvent} event */
    dragTo(event) {
        const { drag } = this, time = this.binAt(event);

        if (!drag || (!drag.hasMoved && time === drag.time))
            return;

        const range = `${Math.min(time, drag.time)}-${Math.max(time, drag.time) + this.bin}`;
        drag.hasMoved = true;
        if (range !== this.scene.view.range)
            this.change({ range }, "preview");
    }

    /** A click chooses one bin, or drops the range that there is.
     * @param {PointerEvent} event */
    drop(event) {
        this.dragTo(event);

        const { drag } = this;
        this.drag = null;
        if (drag && drag.hasMoved)
            this.change({});
        else if (drag)
            this.change({ range: this.scene.view.range ? "" : `${drag.time}-${drag.time + this.bin}` });
    }

    magnify() {
        const { range, span } = this.scene.view;

        this.change({ span: range === span ? "" : range });
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const range = parseRange(this.scene.view.range);
        /** @param {number} step */
        const move = step => {
            const first = step > 0 ? this.from : this.to - this.bin;
            const [from, to] = !range ? [first, first + this.bin]
                : [range[0] + (event.shiftKey ? 0 : step), range[1] + step];

            if (from >= this.from && from < to && to <= this.to)
                this.change({ range: `${from}-${to}` }, range ? "edit" : "step");
        };

        runKey(event, {
            ArrowLeft: () => move(-this.bin),
            ArrowRight: () => move(this.bin),
            Enter: () => this.magnify(),
            Escape: () => this.change({ range: "", span: "" }),
        });
    }
}
