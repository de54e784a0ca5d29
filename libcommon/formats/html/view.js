/* All that the reader has chosen, and its form in the URL's fragment. */
/* exported defaultView viewFromFragment viewToFragment parseRange */

/**
 * @typedef {object} View
 * @property {string} search
 * @property {string} invert Not empty if so.
 * @property {string} split A label's key.
 * @property {string[]} where Labels, as key=value.
 * @property {string} range Of time, as "FROM-TO" in milliseconds.
 * @property {string} span The part of the time that the strip shows, in the same form.
 * @property {string} focus The title of the function that the graph starts from.
 * @property {string} zoom The ids of the functions on the way to the zoomed frame, with dots between.
 * @property {string} function The one whose callers and callees are shown.
 * @property {string} sort A column of the table; reversed with "-" before it.
 * @property {string} pane "graph", "both" or "table".
 * @property {string} theme "light" or "dark"; otherwise the system's.
 */

/**
 * Changes the view. A "step" gets an entry in the browser's history, an "edit" replaces the last one, and a
 * "preview" leaves the URL alone.
 * @typedef {(changes: Partial<View>, kind?: "step" | "edit" | "preview") => void} ChangeView
 */

/** Several programs start out apart, unless they are to be compared.
 * @param {Profile} profile @returns {View} */
function defaultView(profile) {
    const programs = new Set(profile.labelSets.map(set => set.get("comm")));

    return {
        search: "", invert: "", where: [], range: "", span: "", focus: "", zoom: "", function: "", theme: "",
        split: programs.size > 1 && !profile.compares ? "comm" : "",
        sort: profile.compares ? "self-change" : "self",
        pane: "both",
    };
}

/** What the profile does not have is dropped, since the fragment may be another page's.
 * @param {string} fragment @param {Profile} profile */
function viewFromFragment(fragment, profile) {
    const fields = new URLSearchParams(fragment.slice(1));
    const view = { ...defaultView(profile), ...Object.fromEntries(fields), where: fields.getAll("where") };
    const labels = new Set(profile.functions.filter(({ kind }) => kind === "label").map(({ name }) => name));

    view.where = view.where.filter(label => labels.has(label));
    if (!profile.labels.has(view.split))
        view.split = "";
    if (!["graph", "table"].includes(view.pane))
        view.pane = "both";
    for (const key of /** @type {const} */ (["focus", "function"]))
        if (!profile.idsByTitle.has(view[key]))
            view[key] = "";
    for (const key of /** @type {const} */ (["range", "span"]))
        if (!profile.ticks.rows.length || !parseRange(view[key]))
            view[key] = "";
    return view;
}

/** @param {View} view @param {View} defaults */
function viewToFragment(view, defaults) {
    const fields = new URLSearchParams();

    for (const key of /** @type {(keyof View)[]} */ (Object.keys(defaults)))
        if (view[key] !== defaults[key])
            for (const value of [view[key]].flat())
                fields.append(key, value);
    return `#${fields}`;
}

/** @param {string} text @returns {[from: number, to: number]?} */
function parseRange(text) {
    const match = /^(\d{1,12})-(\d{1,12})$/.exec(text);

    return match && Number(match[1]) < Number(match[2]) ? [Number(match[1]), Number(match[2])] : null;
}
