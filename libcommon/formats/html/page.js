/* Ties the page together. Every control changes the view, and everything is then shown from the view alone. */

/** @typedef {{view: View, subset: Subset, tree: Tree, matches: Matches?, palette: Palette}} Scene */

const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");

class Page {
    /** @param {Profile} profile */
    constructor(profile) {
        this.profile = profile;
        this.defaults = defaultView(profile);
        this.view = viewFromFragment(location.hash, profile);
        this.search = byId("search", HTMLInputElement);
        this.split = byId("split", HTMLSelectElement);

        this.subset = cached(() => new Subset(profile, this.view.where, this.view.range));
        this.tree = cached(/** @param {Subset} subset */ subset => new Tree(subset, this.view));
        this.matches = cached(() => findMatches(profile, this.view.search, this.view.split));
        this.palette = cached(/** @param {boolean} isDark */ isDark => new Palette(profile, isDark));
        this.updateLegend = cached(/** @param {Palette} palette */ palette => byId("legend").replaceChildren(
            ...palette.legend().map(([meaning, color]) => make("span", {}, swatch(color), meaning))));
        this.updateLabels = cached(() => showLabels(this.scene(), this.change));

        /** @type {ChangeView} */
        this.change = (changes, kind = "step") => {
            this.view = { ...this.view, ...changes };
            this.show();

            const fragment = viewToFragment(this.view, this.defaults);
            if (kind !== "preview" && fragment !== (location.hash || "#"))
                history[kind === "step" ? "pushState" : "replaceState"](null, "", fragment);
        };

        const scene = this.scene();
        this.graph = new FlameGraph(scene, this.change);
        this.tables = new Tables(scene, this.change);
        this.timeline = profile.ticks.rows.length ? new Timeline(scene, this.change) : null;
    }

    /** @returns {Scene} */
    scene() {
        const { view } = this, subset = this.subset(JSON.stringify(view.where), view.range);

        return {
            view,
            subset,
            tree: this.tree(subset, view.invert, view.split, view.focus),
            matches: this.matches(view.search, view.split),
            palette: this.palette(view.theme === "dark" || (view.theme !== "light" && PREFERS_DARK.matches)),
        };
    }

    show() {
        const scene = this.scene(), focused = document.activeElement;

        document.documentElement.classList.toggle("dark", scene.palette.isDark);
        document.getElementsByTagName("main")[0].className = scene.view.pane;
        this.showControls(scene);
        this.updateLegend(scene.palette);
        if (!byId("labels").hidden)
            this.updateLabels(scene.subset, byId("label-search", HTMLInputElement).value);
        if (this.timeline)
            this.timeline.show(scene);
        this.tables.show(scene);
        this.graph.show(scene);

        /* The keyboard stays where it was, even if that element has been made anew. */
        if (focused && !focused.isConnected)
            (document.getElementById(focused.id) || this.graph.canvas).focus();
    }

    /** @param {Scene} scene */
    showControls({ view, subset, matches }) {
        /** @param {Element} button @param {unknown} isPressed */
        const press = (button, isPressed) => button.setAttribute("aria-pressed", String(Boolean(isPressed)));
        /** @param {string} text @param {Partial<View>} changes */
        const chip = (text, changes) =>
            make("button", { title: `Remove ${text}`, onclick: () => this.change(changes) }, text);
        const matched = matches && subset.sum(subset.rows.filter(row => matches.rows[row]));
        const range = parseRange(view.range);

        if (this.search.value !== view.search)
            this.search.value = view.search;
        this.split.value = view.split;
        byId("matched").textContent = !matched ? ""
            : `${this.profile.compares ? describeChange(subset, matched) : formatShare(subset.share(matched))} matched`;
        press(byId("invert"), view.invert);
        press(byId("show-labels"), !byId("labels").hidden);
        press(byId("focus"), view.focus && view.focus === view.function);
        for (const button of byId("panes").getElementsByTagName("button"))
            press(button, button.value === view.pane);
        byId("chips").replaceChildren(
            ...view.where.map(label => chip(label, { where: view.where.filter(other => other !== label) })),
            range ? chip(range.map(formatTime).join(" to "), { range: "" }) : "",
            view.focus && chip(`focus: ${view.focus}`, { focus: "", zoom: "" }),
            view.zoom && chip("zoom", { zoom: "" }));
    }

    toggleLabels() {
        byId("labels").hidden = !byId("labels").hidden || !this.profile.labels.size;
        this.show();
        byId("label-search").focus();
    }

    toggleFocus() {
        const { focus, function: chosen, pane } = this.view;

        this.change({ focus: focus === chosen ? "" : chosen, zoom: "", pane: pane === "table" ? "both" : pane });
    }

    /** Moves the keyboard to an element, and shows it if `hiddenIn` is the pane in view.
     * @param {string} id @param {string} hiddenIn */
    goTo(id, hiddenIn) {
        if (this.view.pane === hiddenIn)
            this.change({ pane: "both" });
        (document.getElementById(id) || this.graph.canvas).focus();
    }

    connectControls() {
        const keys = [...this.profile.labels.keys()].sort();

        this.split.append(new Option("No split", ""), ...keys.map(key => new Option(`Split by ${key}`, key)));
        this.split.hidden = byId("show-labels").hidden = !keys.length;
        this.split.onchange = () => this.change({ split: this.split.value, zoom: "" });
        this.search.oninput = () => this.change({ search: this.search.value }, this.view.search ? "edit" : "step");
        this.search.onkeydown = event => runKey(event, {
            Enter: () => this.graph.nextMatch(1),
            Escape: () => {
                this.change({ search: "" });
                this.graph.canvas.focus();
            },
        });
        byId("label-search").oninput = () => this.show();
        byId("labels").onkeydown = event => runKey(event, {
            Escape: () => {
                this.toggleLabels();
                this.graph.canvas.focus();
            },
        });
        byId("invert").onclick = () => this.change({ invert: this.view.invert ? "" : "1", zoom: "" });
        byId("theme").onclick = () => this.change({ theme: this.scene().palette.isDark ? "light" : "dark" }, "edit");
        byId("focus").onclick = () => this.toggleFocus();
        byId("show-labels").onclick = () => this.toggleLabels();
        for (const name of ["about", "help"])
            byId(`show-${name}`).onclick = () => byId(name, HTMLDialogElement).showModal();
        for (const button of byId("panes").getElementsByTagName("button"))
            button.onclick = () => this.change({ pane: button.value });

        PREFERS_DARK.onchange = () => this.show();
        window.onhashchange = () => {
            this.view = viewFromFragment(location.hash, this.profile);
            this.show();
        };
        document.onkeydown = event => this.press(event);
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        if (document.querySelector("dialog[open], input[type=search]:focus"))
            return;
        runKey(event, {
            "/": () => {
                this.search.focus();
                this.search.select();
            },
            "?": () => byId("show-help").click(),
            a: () => byId("show-about").click(),
            d: () => byId("theme").click(),
            i: () => byId("invert").click(),
            f: () => this.toggleFocus(),
            l: () => this.toggleLabels(),
            s: () => this.split.focus(),
            n: () => this.graph.nextMatch(1),
            N: () => this.graph.nextMatch(-1),
            g: () => this.goTo("flame", "table"),
            t: () => this.goTo("functions-0", "graph"),
            r: () => byId("strip").focus(),
            0: () => this.change({ ...this.defaults, theme: this.view.theme }),
            1: () => this.change({ pane: "graph" }),
            2: () => this.change({ pane: "both" }),
            3: () => this.change({ pane: "table" }),
        });
    }
}

async function start() {
    byId("summary").textContent = "Loading…";

    const profile = await loadProfile(byId("profile").textContent || "");
    showAbout(profile);

    const page = new Page(profile);
    page.connectControls();
    page.show();
    page.graph.canvas.focus();
}

start().catch(error => {
    byId("summary").textContent = `This page is damaged, or the browser is older than 2023: ${error}`;
});
