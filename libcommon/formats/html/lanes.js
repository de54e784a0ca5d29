/* A lane for each thread under the strip of time, which shows what kind of wait it was in at each moment. */
/* exported Lanes */

const MOST_LANES = 100;

/** @typedef {{label: string, name: string, button: HTMLElement, canvas: HTMLCanvasElement, ticks: number[]}} Lane */

class Lanes {
    /** Returns null if the profile does not tell threads and kinds of wait apart.
     * @param {Timeline} timeline */
    static create(timeline) {
        const { labels, waitKinds } = timeline.scene.subset.profile;
        const key = ["tid", "thread_name"].find(it => labels.has(it));

        return waitKinds && key ? new Lanes(timeline, key, waitKinds) : null;
    }

    /** @param {Timeline} timeline @param {string} key Of the label that tells threads apart.
     * @param {Uint8Array} kinds */
    constructor(timeline, key, kinds) {
        const { profile } = timeline.scene.subset;
        /** @type {Map<number, number[]>} */
        const ticksByThread = new Map();

        this.timeline = timeline;
        this.key = key;
        this.kinds = kinds;
        profile.ticks.rows.forEach((row, tick) => {
            const id = profile.labelOf(row, key), ticks = ticksByThread.get(id) || [];

            ticks.push(tick);
            ticksByThread.set(id, ticks);
        });

        /* A thread that does little has few ticks. */
        this.lanes = [...ticksByThread].sort((a, b) => b[1].length - a[1].length).slice(0, MOST_LANES)
            .map(([id, ticks]) => this.makeLane(id, ticks))
            .sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }));
        /** By row, whatever its thread. */
        this.passes = timeline.scene.subset.passes;
        this.update = cached(/** @param {string} where */ where => {
            this.passes = new Subset(profile, JSON.parse(where), "").passes;
            this.lanes.forEach(lane => this.draw(lane));
        });

        const unseen = ticksByThread.size - this.lanes.length;
        byId("timeline").classList.add("has-lanes");
        byId("lanes").append(...this.lanes.flatMap(({ button, canvas }) => [button, canvas]),
            unseen ? make("p", { className: "faint" }, `and ${unseen} quieter threads`) : "");
    }

    /** @param {number} id Of the thread's label. @param {number[]} ticks @returns {Lane} */
    makeLane(id, ticks) {
        const { timeline, key } = this, { profile } = timeline.scene.subset, label = profile.functions[id].name;
        const labels = profile.labelSets[profile.labelSetOfRow[profile.ticks.rows[ticks[ticks.length - 1]]]];
        /** @param {number | undefined} it */
        const valueOf = it => it ? profile.functions[it].name.replace(/^[^=]*=/, "") : "";
        const title = key === "tid" && valueOf(labels.get("runtime_thread") || labels.get("thread_name"));
        const name = title ? `${title} (${valueOf(id)})` : valueOf(id);
        const button = make("button", { title: `Only ${name}` }, name), canvas = make("canvas", {});
        const lane = { label, name, button, canvas, ticks };

        button.onclick = () => {
            const { where } = timeline.scene.view;

            timeline.change({ where: where.includes(label) ? where.filter(it => it !== label) : [...where, label] });
        };
        canvas.onpointerdown = event => timeline.grab(event);
        canvas.onpointermove = event => this.hover(lane, event);
        canvas.onpointerleave = () => byId("tooltip").hidden = true;
        return lane;
    }

    show() {
        const { scene: { view, palette }, from, to, canvas } = this.timeline;
        const others = view.where.filter(label => !label.startsWith(`${this.key}=`));

        this.update(JSON.stringify(others), palette, from, to, canvas.clientWidth);
        for (const { label, button, canvas: lane } of this.lanes) {
            button.setAttribute("aria-pressed", String(view.where.includes(label)));
            lane.classList.toggle("left-out", others.length < view.where.length && !view.where.includes(label));
        }
        (parseRange(view.range) || [from, to]).forEach((time, end) =>
            byId("lanes").style.setProperty(end ? "--to" : "--from", `${100 * (time - from) / (to - from)}%`));
    }

    /** Returns the length of a column in milliseconds: whole ticks, and at least a pixel wide. */
    step() {
        const { from, to, canvas } = this.timeline;

        return SHORTEST_BIN * Math.ceil((to - from) / Math.max(canvas.clientWidth, 1) / SHORTEST_BIN);
    }

    /** Returns each column's sums by kind, under its start.
     * @param {Lane} lane @param {number} from @param {number} to */
    sumColumns(lane, from, to) {
        const { profile } = this.timeline.scene.subset, { rows, times, durations } = profile.ticks, step = this.step();
        /** @type {Map<number, number[]>} */
        const columns = new Map();

        for (const tick of lane.ticks.filter(it => this.passes[rows[it]])) {
            const start = Math.max(from, times[tick]), end = Math.min(to, times[tick] + durations[tick]);

            for (let at = start - start % step; start < end && at < end; at += step) {
                const sums = columns.get(at) || WAIT_KINDS.map(() => 0);

                sums[this.kinds[rows[tick]]] += profile.valueBetween(tick, at, at + step);
                columns.set(at, sums);
            }
        }
        return columns;
    }

    /** A column is full if the report accounts for all of the thread's time in it.
     * @param {Lane} lane */
    draw(lane) {
        const { scene: { palette, subset }, from, to } = this.timeline, step = this.step();
        const context = clearCanvas(lane.canvas), { clientWidth, clientHeight } = lane.canvas;
        const full = subset.profile.unit === "nanoseconds" ? step * 1e6 : 0;
        /** @param {number} time */
        const xOf = time => Math.round((time - from) / (to - from) * clientWidth);

        for (const [time, sums] of this.sumColumns(lane, from, to)) {
            const scale = clientHeight / Math.max(full, sumOf(sums));
            let top = clientHeight;

            sums.forEach((sum, kind) => {
                if (!sum)
                    return;
                top -= sum * scale;
                context.fillStyle = palette.waits[kind];
                context.fillRect(xOf(time), top, xOf(time + step) - xOf(time), sum * scale);
            });
        }
    }

    /** @param {Lane} lane @param {PointerEvent} event */
    hover(lane, event) {
        const { from, to } = this.timeline, step = this.step();
        const time = step * Math.floor((from + event.offsetX / lane.canvas.clientWidth * (to - from)) / step);
        const sums = this.sumColumns(lane, time, time + step).get(time);

        showTooltip(event, lane.name, [formatTime(time), sums ? describeKinds(sums) : "nothing in this report"]);
    }
}
