/* The table of functions, and those of the chosen one's callers and callees. */
/* exported Tables */

const ROWS_AT_A_TIME = 100;

/**
 * @typedef {object} Column
 * @property {string} id
 * @property {string} title
 * @property {string} className
 * @property {(tally: Tally) => number | string} key Numbers go largest first, and names from A.
 * @property {(tally: Tally) => HTMLElement} cell
 */

/** @param {Subset} subset @param {"self" | "total"} field @param {string} title @returns {Column[]} */
function amountColumns(subset, field, title) {
    const { compares, unit } = subset.profile;
    /** @param {Pair} amounts */
    const amountCell = amounts => {
        const share = subset.share(amounts);
        const aside = compares ? `${formatShare(subset.share(amounts, BASE))} →`
            : formatAmount(amounts[OWN], unit, true);
        const cell = make("td", { className: "amount bar" },
            make("span", { className: "faint" }, aside), " ", make("span", {}, formatShare(share)));

        cell.style.setProperty("--share", `${100 * share}%`);
        return cell;
    };
    /** @type {Column[]} */
    const columns = [
        {
            id: field, title, className: "amount",
            key: tally => tally[field][OWN],
            cell: tally => amountCell(tally[field]),
        },
        {
            id: `${field}-change`, title: `Δ ${field}`, className: "change",
            key: tally => subset.change(tally[field]),
            cell: ({ [field]: amounts }) => make("td",
                { className: `change ${changeClass(subset, amounts)}`, title: describeChange(subset, amounts) },
                subset.size(amounts) ? formatChange(subset, amounts) : ""),
        },
    ];
    return columns.slice(0, compares ? 2 : 1);
}

/** @param {Scene} scene @param {"name" | "module"} field @param {string} title @returns {Column} */
function textColumn({ subset: { profile: { functions, compares } }, palette }, field, title) {
    return {
        id: field, title, className: field,
        key: ({ id }) => functions[id][field],
        cell: ({ id }) => make("td",
            { className: field, title: functions[id][field === "name" ? "title" : field] },
            field === "name" && !compares ? swatch(palette.ofKind(functions[id].kind)) : "", functions[id][field]),
    };
}

class Tables {
    /** @param {Scene} scene @param {ChangeView} change */
    constructor(scene, change) {
        this.scene = scene;
        this.change = change;
        this.limit = ROWS_AT_A_TIME;
        this.list = byId("functions", HTMLTableElement);
        this.tallies = cached(/** @param {Subset} subset */ subset => subset.tallyFunctions());
        this.updateList = cached(() => this.fillList());
        this.updateNeighbours = cached(() => this.fillNeighbours());

        byId("more").onclick = () => {
            this.limit *= 4;
            this.show(this.scene);
        };
    }

    /** @param {Scene} scene */
    show(scene) {
        const { subset, matches, palette, view } = scene;

        this.scene = scene;
        if (view.pane === "graph")
            return;
        this.updateList(subset, matches, palette, view.sort, this.limit);
        this.updateNeighbours(subset, palette, view.function);
        for (const row of this.list.tBodies[0].rows)
            row.setAttribute("aria-current", String(row.dataset.title === view.function));
    }

    fillList() {
        const { subset, matches, view } = this.scene;
        const columns = [...amountColumns(subset, "self", "Self"), ...amountColumns(subset, "total", "Total"),
            textColumn(this.scene, "name", "Function")];
        if (subset.profile.functions.some(({ module }) => module))
            columns.push(textColumn(this.scene, "module", "Module"));

        const sorted = columns.find(({ id }) => id === view.sort.replace(/^-/, "")) || columns[0];
        const isReversed = view.sort.startsWith("-"), isText = sorted.id === "name" || sorted.id === "module";
        const order = isText === isReversed ? -1 : 1;
        const tallies = this.tallies(subset).filter(({ id }) => !matches || matches.functions[id])
            .map(tally => ({ tally, key: sorted.key(tally) }))
            .sort((a, b) => a.key === b.key ? b.tally.total[OWN] - a.tally.total[OWN] : a.key < b.key ? -order : order);

        this.fill(this.list, columns, tallies.slice(0, this.limit).map(({ tally }) => tally), column => {
            const sort = column === sorted && !isReversed ? `-${column.id}` : column.id;

            return make("button", { id: `sort-${column.id}`, onclick: () => this.change({ sort }) }, column.title);
        });
        this.list.rows[0].cells[columns.indexOf(sorted)]
            .setAttribute("aria-sort", order < 0 ? "descending" : "ascending");
        byId("more").hidden = tallies.length <= this.limit;
        byId("more").textContent = `Show more of ${formatAmount(tallies.length, "functions")}`;
    }

    fillNeighbours() {
        const { subset, view } = this.scene;
        const id = view.function ? subset.profile.idsByTitle.get(view.function) : undefined;
        const neighbours = id === undefined ? [[], []] : subset.tallyNeighbours(id);

        byId("chosen-name").textContent = view.function || "Choose a function to see its callers and callees.";
        byId("chosen-name").className = view.function ? "" : "faint";
        byId("focus").hidden = !view.function;
        ["Callers", "Callees"].forEach((title, i) => {
            const table = byId(title.toLowerCase(), HTMLTableElement), tallies = neighbours[i];
            const heading = tallies.length <= ROWS_AT_A_TIME ? title
                : `${title}: the largest ${ROWS_AT_A_TIME} of ${tallies.length}`;

            table.hidden = !tallies.length;
            this.fill(table, [...amountColumns(subset, "total", "Total"), textColumn(this.scene, "name", heading)],
                tallies.slice(0, ROWS_AT_A_TIME), column => column.title);
        });
    }

    /** @param {HTMLTableElement} table @param {Column[]} columns @param {Tally[]} tallies
     * @param {(column: Column) => Node | string} heading */
    fill(table, columns, tallies, heading) {
        /** @type {HTMLElement} */ (table.tHead).replaceChildren(
            make("tr", {}, ...columns.map(column => make("th", { className: column.className }, heading(column)))));
        table.tBodies[0].replaceChildren();
        tallies.forEach((tally, i) => {
            const { title } = this.scene.subset.profile.functions[tally.id];
            const choose = () => this.change({ function: title });
            const row = make("tr", { id: `${table.id}-${i}`, tabIndex: i ? -1 : 0, onclick: choose },
                ...columns.map(column => column.cell(tally)));
            /** @param {Element?} other */
            const goTo = other => other instanceof HTMLElement && other.focus();

            row.dataset.title = title;
            row.onkeydown = event => runKey(event, {
                Enter: choose,
                ArrowUp: () => goTo(row.previousElementSibling),
                ArrowDown: () => goTo(row.nextElementSibling),
            });
            table.tBodies[0].append(row);
        });
    }
}
