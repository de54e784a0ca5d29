/* The part of a profile that passes the filters and the range of time, and the sums over it. */
/* exported Subset findMatches */

/** @typedef {{id: number, self: Pair, total: Pair}} Tally */

class Subset {
    /** Like --where, it takes any of the values given for one key. The range does not apply to a base.
     * @param {Profile} profile @param {string[]} where @param {string} range */
    constructor(profile, where, range) {
        const conditions = [...profile.labels.keys()].filter(key => where.some(it => it.startsWith(`${key}=`)));
        const times = parseRange(range);

        this.profile = profile;
        /** By row, whatever the time. */
        this.passes = Uint8Array.from(profile.values, (_, row) =>
            Number(conditions.every(key => where.includes(profile.functions[profile.labelOf(row, key)].name))));
        this.weights = Float64Array.from(profile.values);
        if (times) {
            this.weights.fill(0, 0, profile.ownRowCount);
            profile.ticks.rows.forEach((row, tick) => {
                this.weights[row] += profile.valueBetween(tick, ...times);
            });
        }

        /** @type {number[]} */
        this.rows = [];
        /** @type {Pair} */
        this.events = [0, 0];
        this.weights.forEach((weight, row) => {
            if (!weight || !this.passes[row])
                return;
            this.rows.push(row);
            this.events[profile.sideOf(row)] += profile.events[row] * weight / profile.values[row];
        });
        this.total = this.sum(this.rows);
    }

    /** @param {number[]} rows */
    sum(rows) {
        /** @type {Pair} */
        const sum = [0, 0];

        for (const row of rows)
            sum[this.profile.sideOf(row)] += this.weights[row];
        return sum;
    }

    /** Returns a frame's sums by kind of wait, and keeps them there.
     * @param {Frame} frame */
    kindsOf(frame) {
        const { waitKinds } = this.profile;

        if (!frame.kinds) {
            frame.kinds = WAIT_KINDS.map(() => 0);
            for (const row of frame.rows)
                frame.kinds[waitKinds ? waitKinds[row] : 0] += this.weights[row];
        }
        return frame.kinds;
    }

    /** @param {Pair} amounts @param {number} side */
    share(amounts, side = OWN) {
        return amounts[side] && amounts[side] / this.total[side];
    }

    /** @param {Pair} amounts */
    change(amounts) {
        return this.share(amounts) - this.share(amounts, BASE);
    }

    /** Both sides count alike, so that what has disappeared has a size too.
     * @param {Pair} amounts */
    size(amounts) {
        return this.share(amounts) + this.share(amounts, BASE);
    }

    /** The rule of call_tree_is_noise(): the shares differ by three standard errors at most.
     * @param {Pair} amounts */
    isNoise(amounts) {
        const own = Math.max(this.events[OWN], 1), base = Math.max(this.events[BASE], 1);
        const pooled = (this.share(amounts) * own + this.share(amounts, BASE) * base) / (own + base);

        return this.change(amounts) ** 2 <= 3 ** 2 * pooled * (1 - pooled) * (1 / own + 1 / base);
    }

    /** A stack counts once towards a function's total, however often it recurs there. */
    tallyFunctions() {
        const { frames, starts, ends, functions } = this.profile;
        const self = new Float64Array(2 * functions.length), total = new Float64Array(self.length);
        const lastRow = new Int32Array(functions.length).fill(-1);

        for (const row of this.rows) {
            const side = this.profile.sideOf(row), weight = this.weights[row];

            self[2 * (frames[ends[row] - 1] >> 1) + side] += weight;
            for (let at = starts[row]; at < ends[row]; at++) {
                const id = frames[at] >> 1;

                if (lastRow[id] !== row)
                    total[2 * id + side] += weight;
                lastRow[id] = row;
            }
        }
        return functions
            .map((_, id) => /** @type {Tally} */ (
                { id, self: [self[2 * id], self[2 * id + 1]], total: [total[2 * id], total[2 * id + 1]] }))
            .filter(({ id }) => lastRow[id] >= 0);
    }

    /** Returns a function's callers and its callees, each with the stacks in which that call is made.
     * @param {number} id */
    tallyNeighbours(id) {
        const { frames, starts, ends } = this.profile;
        /** @type {Map<number, number[]>[]} */
        const [callers, callees] = [new Map(), new Map()];
        /** @param {Map<number, number[]>} calls @param {number} frame @param {number} row */
        const add = (calls, frame, row) => {
            const rows = calls.get(frame >> 1);

            if (!rows)
                calls.set(frame >> 1, [row]);
            else if (rows[rows.length - 1] !== row)
                rows.push(row);
        };

        for (const row of this.rows)
            for (let at = starts[row], end = ends[row]; at < end; at++) {
                if (frames[at] >> 1 !== id)
                    continue;
                if (at > starts[row])
                    add(callers, frames[at - 1], row);
                if (at + 1 < end)
                    add(callees, frames[at + 1], row);
            }
        return [callers, callees].map(calls => [...calls]
            .map(([other, rows]) => /** @type {Tally} */ ({ id: other, self: [0, 0], total: this.sum(rows) }))
            .sort((a, b) => this.size(b.total) - this.size(a.total)));
    }
}

/** @typedef {{functions: boolean[], rows: boolean[]}} Matches */

/**
 * Names are full of brackets, so the text is a regular expression only if no name holds it, and never if it reads
 * like "[truncated]". Case matters only if it has a capital.
 * @param {Func[]} functions @param {string} text
 */
function matchNames(functions, text) {
    const ignoresCase = text === text.toLowerCase();
    const holders = functions.map(({ name }) => (ignoresCase ? name.toLowerCase() : name).includes(text));

    if (holders.includes(true) || /^\[[^\]]*\]$/.test(text))
        return holders;
    try {
        const pattern = new RegExp(text, ignoresCase ? "i" : "");

        return functions.map(({ name }) => pattern.test(name));
    } catch {
        return holders;
    }
}

/** @param {Profile} profile @param {string} text @param {string} split @returns {Matches?} */
function findMatches(profile, text, split) {
    if (!text)
        return null;

    const functions = matchNames(profile.functions, text);
    const rows = profile.values.map((_, row) => {
        for (let at = profile.starts[row]; at < profile.ends[row]; at++)
            if (functions[profile.frames[at] >> 1])
                return true;
        return Boolean(split) && functions[profile.labelOf(row, split)];
    });
    return { functions, rows };
}
