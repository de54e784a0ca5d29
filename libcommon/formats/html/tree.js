/*
 * The frames of the graph. A frame's children are found only when it is wide enough to be drawn, by dividing
 * its rows. So inverting, splitting and focusing cost no more than what is on the screen.
 */
/* exported Tree */

/**
 * @typedef {object} Frame
 * @property {number} id Of its function.
 * @property {Frame?} parent
 * @property {number} depth
 * @property {number[]} rows
 * @property {Pair} total
 * @property {boolean} isInlined In every stack that has it.
 * @property {Frame[]?} children
 * @property {number[]} [kinds] Its total by kind of wait, once that has been asked for.
 */

class Tree {
    /** @param {Subset} subset @param {View} view */
    constructor(subset, view) {
        const { profile } = subset;
        const focus = view.focus ? profile.idsByTitle.get(view.focus) : undefined;

        this.subset = subset;
        this.split = view.split;
        this.step = view.invert ? -1 : 1;
        /** By row: the frame that the graph starts with, and the one past its last. */
        this.firsts = view.invert ? profile.ends.map(end => end - 1) : profile.starts.slice();
        this.limits = view.invert ? profile.starts.map(start => start - 1) : profile.ends;

        const rows = focus === undefined ? subset.rows : subset.rows.filter(row => this.skipTo(row, focus));
        /** @type {Frame} */
        this.root = { id: 0, parent: null, depth: 0, rows, total: subset.sum(rows), isInlined: false, children: null };
    }

    /** Makes a row start with a function. False if it lacks that.
     * @param {number} row @param {number} id */
    skipTo(row, id) {
        while (this.firsts[row] !== this.limits[row] && this.subset.profile.frames[this.firsts[row]] >> 1 !== id)
            this.firsts[row] += this.step;
        return this.firsts[row] !== this.limits[row];
    }

    /** Returns them largest first.
     * @param {Frame} parent */
    childrenOf(parent) {
        if (parent.children)
            return parent.children;

        const { subset, firsts, limits } = this, { profile, weights } = subset;
        const depth = parent.depth + 1, level = parent.depth - (this.split ? 1 : 0), offset = level * this.step;
        /** @type {Map<number, Frame>} */
        const children = new Map();
        /** @type {Frame | undefined} */
        let child;

        for (const row of parent.rows) {
            if (firsts[row] + offset === limits[row])
                continue;

            const frame = level < 0 ? 2 * profile.labelOf(row, this.split) : profile.frames[firsts[row] + offset];
            const id = frame >> 1;
            if (!child || child.id !== id)
                child = children.get(id);
            if (!child) {
                child = { id, parent, depth, rows: [], total: [0, 0], isInlined: true, children: null };
                children.set(id, child);
            }
            child.rows.push(row);
            child.total[profile.sideOf(row)] += weights[row];
            if (!(frame & 1))
                child.isInlined = false;
        }
        parent.children = [...children.values()]
            .sort((a, b) => subset.size(b.total) - subset.size(a.total) || a.id - b.id);
        return parent.children;
    }

    /** @param {Frame} frame */
    selfOf({ rows, depth }) {
        const offset = (depth - (this.split ? 1 : 0)) * this.step;

        return this.subset.sum(rows.filter(row => this.firsts[row] + offset === this.limits[row]));
    }

    /** Follows a path as far as it goes.
     * @param {string} path */
    find(path) {
        let frame = this.root;

        for (const id of path.split(".")) {
            const child = this.childrenOf(frame).find(it => it.id === parseInt(id, 36));

            if (!child)
                break;
            frame = child;
        }
        return frame;
    }

    /** @param {Frame} frame */
    pathOf(frame) {
        const ids = [];

        for (let at = frame; at.parent; at = at.parent)
            ids.push(at.id.toString(36));
        return ids.reverse().join(".");
    }
}
