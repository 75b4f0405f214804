// What a page does. Without it, all but the charts can still be read.
(() => {
  "use strict";
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const dataOf = element => JSON.parse(element.querySelector(":scope > script").textContent);
  const make = (tag, fields) => Object.assign(document.createElement(tag), fields);
  const LONG = 12;

  // A page outlives its writing, so its age is worked out as it is read.
  function tellAge() {
    const words = new Intl.RelativeTimeFormat("en");
    for (const time of all("time[data-time]")) {
      const minutes = (Date.now() / 1000 - time.dataset.time) / 60;
      const [count, unit] = minutes < 90 ? [minutes, "minute"] : minutes < 2880 ? [minutes / 60, "hour"] : [minutes / 1440, "day"];
      time.dataset.text ??= time.textContent;
      time.textContent = `${time.dataset.text}, ${Math.round(count) ? words.format(-Math.round(count), unit) : "just now"}`;
    }
    for (const answer of all("[data-due]").filter(element => Date.now() / 1000 > element.dataset.due)) {
      answer.className = "answer bad";
      answer.querySelector("h1").textContent = answer.dataset.sentence;
      Object.assign(document.getElementById("brief"), {className: "chip bad", textContent: answer.dataset.brief});
    }
  }

  function addSorting(table) {
    const body = table.tBodies[0], heads = all("th", table);
    const collator = new Intl.Collator("en", {numeric: true});
    heads.forEach((head, column) => {
      if (!head.textContent) return;
      const button = make("button", {type: "button"});
      button.append(...head.childNodes);
      head.append(button);
      button.onclick = () => {
        const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
        heads.forEach(other => other.removeAttribute("aria-sort"));
        head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
        const keyed = [...body.rows].map(row => {
          const cell = row.cells[column], text = cell.textContent;
          const written = cell.classList.contains("number") ? text.replace(/[,±]/g, "") : "";
          return {row, text, number: parseFloat(cell.dataset.order ?? written)};
        });
        keyed.sort((a, b) => isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number || collator.compare(a.text, b.text)));
        body.append(...keyed.map(entry => entry.row));
      };
    });
  }

  function addFilter(before, items, noun) {
    const input = make("input", {type: "search", placeholder: `Filter ${items.length} ${noun}`});
    const count = make("span", {className: "note", role: "status"}), box = make("div", {className: "filter"});
    input.setAttribute("aria-label", input.placeholder);
    input.oninput = () => {
      const words = input.value.toLowerCase().split(/\s+/);
      for (const item of items) {
        const text = all(":scope > :not(.spark)", item).map(part => part.textContent).join(" ").toLowerCase();
        item.hidden = !words.every(word => text.includes(word));
      }
      count.textContent = input.value ? `${items.filter(item => !item.hidden).length} shown` : "";
    };
    // After Back, the browser puts the text into the box again without an event of its own.
    addEventListener("pageshow", () => setTimeout(input.oninput));
    box.append(input, count);
    before.before(box);
  }

  function addCopying(box) {
    const button = make("button", {type: "button", className: "action", textContent: "Copy"});
    button.onclick = () => {
      // The newer clipboard interface is missing on a plain http server.
      getSelection().selectAllChildren(box.querySelector("pre"));
      button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    };
    box.prepend(button);
  }

  function addUnfolding(section) {
    const folds = all("details", section), title = section.querySelector("h2");
    if (folds.length < 2 || !title) return;
    const button = make("button", {type: "button", className: "action", textContent: "Open all"});
    let isOpen = false;
    button.onclick = async () => {
      isOpen = !isOpen;
      folds.forEach(fold => fold.open = isOpen);
      button.textContent = "Drawing…";
      await drawUnfolded();
      button.textContent = isOpen ? "Close all" : "Open all";
    };
    title.append(button);
  }

  function unfold(hash) {
    const target = document.getElementById(hash.slice(1));
    for (let fold = target; fold = fold?.closest("details"); fold = fold.parentElement) fold.open = true;
    return target;
  }

  function followTrend(link, runs) {
    const points = dataOf(link), dot = link.querySelector("i"), caption = link.nextElementSibling;
    const resting = caption.textContent;
    let at = points.length - 1;
    const choose = next => {
      at = Math.max(0, Math.min(points.length - 1, next));
      const [x, y, run, value] = points[at];
      Object.assign(dot.style, {left: `${x}%`, top: `${y}%`});
      link.href = runs[run][1];
      caption.textContent = `${runs[run][0]}: ${value}`;
    };
    link.onpointermove = link.onpointerdown = event => {
      const box = link.getBoundingClientRect(), x = 100 * (event.clientX - box.left) / box.width;
      const gaps = points.map(point => Math.abs(point[0] - x));
      choose(gaps.lastIndexOf(Math.min(...gaps)));
    };
    link.onkeydown = event => {
      const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
      if (step && !event.altKey) { choose(at + step); event.preventDefault(); }
    };
    link.onblur = link.onmouseleave = () => { choose(Infinity); caption.textContent = resting; };
  }

  // Charts in view are drawn at once, and the others that are unfolded in turn, ready for printing.
  const waiting = new Set(all(".chart"));
  async function draw(box) {
    if (box.closest("details:not([open])") || !waiting.delete(box)) return;
    const size = {width: "container", height: box.clientHeight, autosize: {type: "fit", contains: "padding"}};
    const theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const options = {actions: false, renderer: "svg", ast: true, defaultStyle: false, tooltip: {theme}};
    const {view} = await vegaEmbed(box, {...dataOf(box), ...size}, options);
    view.addEventListener("click", (_, item) => { if (item?.datum?.link) location.href = item.datum.link; });
  }
  let drawing = Promise.resolve();
  function drawUnfolded() {
    return drawing = drawing.then(async () => {
      for (const box of [...waiting].filter(chart => !chart.closest("details:not([open])"))) {
        await draw(box).catch(console.error);
        await new Promise(resume => setTimeout(resume));
      }
    });
  }

  // On a phone the rows of a table wrap, and each cell then shows the title of its column.
  function addWrapping(table) {
    const titles = all("th", table).map(head => head.textContent);
    for (const cell of all("td", table)) cell.dataset.title = titles[cell.cellIndex] ?? "";
    table.classList.add("wraps");
  }

  tellAge();
  setInterval(tellAge, 60000);
  for (const table of all("table")) {
    const rows = [...table.tBodies[0].rows];
    if (!table.matches(".grid")) addWrapping(table);
    if (rows.length > 3) addSorting(table);
    if (rows.length > LONG) addFilter(table.parentElement, rows, "rows");
  }
  for (const tiles of all(".tiles")) {
    const runs = dataOf(tiles), each = all(".tile", tiles);
    all(".spark", tiles).forEach(link => followTrend(link, runs));
    if (each.length > LONG) addFilter(tiles, each, "benchmarks");
  }
  all(".to-copy").forEach(addCopying);
  all("section").forEach(addUnfolding);
  unfold(location.hash)?.scrollIntoView();
  // The browser then scrolls by itself, and so remembers the place for Back.
  addEventListener("click", event => event.target.matches?.("a[href^='#']") && unfold(event.target.hash));
  const watcher = new IntersectionObserver(seen => seen.forEach(entry => entry.isIntersecting && draw(entry.target)));
  waiting.forEach(box => watcher.observe(box));
  addEventListener("toggle", drawUnfolded, true);
  drawUnfolded();
})();
