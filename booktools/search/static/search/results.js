// The search page: it lists results as the reader types, and keeps the query in the address.
const searchBook = searchEngine(SEARCH_RECORDS);
{
  const PAGE = 15;
  const EXCERPT = 36; // words
  const TAGS = { claim: "Claim", glossary: "Glossary" };
  const field = document.querySelector(".search-page input");
  const [status, list, more] = ["status", "hits", "more"].map((id) => document.getElementById(`search-${id}`));
  let hits = [];

  const make = (tag, className, ...children) => {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  };

  // Formulas are typeset, but one of several lines is left out. All else stays plain text.
  const marked = (text, matches) =>
    text.split(/(\x02[^\x03]*\x03|\d+(?:\.\d+)*|\p{L}+)/u).map((piece) => {
      if (piece[0] !== "\x02") return matches(piece).length ? make("mark", "", piece) : piece;
      return piece.includes("\\begin") ? "…" : make("span", "math", `\\(${piece.slice(1, -1)}\\)`);
    });

  // The stretch that holds most of the query's words, from the start of a sentence if one is near.
  const excerpt = ({ record, matches, named }) => {
    const words = record.text.match(/(?:\x02[^\x03]*\x03|\S)+/g) ?? [];
    const found = words.map(matches);
    const covered = (at) => new Set(found.slice(at, at + 6).flat()).size + new Set(found.slice(at, at + 20).flat()).size;
    let best = -1;
    found.forEach((each, at) => {
      if (each.length && (best < 0 || covered(at) > covered(best))) best = at;
    });
    let start = named || words.length <= EXCERPT ? 0 : Math.max(0, best - 14);
    const sentence = (at) => at === 0 || /[.?!][”)]?\x03?$/.test(words[at - 1]);
    if (start) for (let at = start; at <= best; at++) if (sentence(at)) start = at;
    const end = start + EXCERPT;
    return `${sentence(start) ? "" : "… "}${words.slice(start, end).join(" ")}${end < words.length ? " …" : ""}`;
  };

  const item = (hit) => {
    const { kind, url, label, title, path } = hit.record;
    const name = ["api", "claim"].includes(kind)
      ? [make("code", "", ...label.split(/(?<=\.)/).flatMap((part) => [part, make("wbr", "")]))]
      : marked([label, title].filter(Boolean).join(kind === "notation" ? ": " : ". "), hit.matches);
    const link = Object.assign(make("a", "", ...name), { href: url });
    const place = marked(path.join(" › "), () => []);
    const tag = kind in TAGS ? [make("span", "search-kind", TAGS[kind]), " "] : [];
    return make("li", "",
      make("div", "search-title", ...tag, link),
      make("div", "search-place", ...place),
      make("div", "search-excerpt", ...marked(excerpt(hit), hit.matches)),
    );
  };

  const showMore = () => {
    const items = hits.slice(list.children.length, list.children.length + PAGE).map(item);
    list.append(...items);
    more.hidden = list.children.length >= hits.length;
    // Until MathJax has loaded there is nothing to call, and it then typesets the whole page.
    const { startup } = window.MathJax;
    if (startup?.promise) startup.promise = startup.promise.then(() => MathJax.typesetPromise(items));
    return items;
  };

  const show = () => {
    const { instead, ...found } = searchBook(field.value);
    hits = found.hits;
    const count = `${hits.length} result${hits.length === 1 ? "" : "s"} for “${instead || field.value.trim()}”.`;
    if (!field.value.trim()) status.textContent = "Try a question, a term, “Theorem 3.1”, a claim’s id, a symbol, a function or an author.";
    else if (!hits.length) status.textContent = `Nothing matches “${field.value.trim()}”. Try other words.`;
    else status.textContent = count;
    window.MathJax.typesetClear?.([list]);
    list.replaceChildren();
    showMore();
  };

  const remember = () => {
    const query = new URLSearchParams({ q: field.value });
    if (list.children.length > PAGE) query.set("shown", list.children.length);
    history.replaceState(history.state, "", `?${query}`);
  };

  let pause;
  const update = () => {
    clearTimeout(pause);
    show();
    remember();
  };
  field.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(update, 150);
  });
  field.form.addEventListener("submit", (event) => {
    event.preventDefault();
    update();
    list.querySelector("a")?.focus(); // which also puts a phone's keyboard away
  });
  more.addEventListener("click", () => {
    showMore()[0].querySelector("a").focus();
    remember();
  });

  const address = new URLSearchParams(location.search);
  field.value = address.get("q") ?? "";
  show();
  while (!more.hidden && list.children.length < Number(address.get("shown"))) showMore();
  if (!field.value) field.focus();
}
