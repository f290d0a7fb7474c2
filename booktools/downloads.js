// From disk, save a notebook out of the script that downloads.py made of it.
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[download][href$=".ipynb"]');
  if (link?.protocol !== "file:") return;
  event.preventDefault();
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const download = decodeURIComponent(link.pathname.split("/").pop());
  const save = (text) => {
    const file = new Blob([text], { type: "application/x-ipynb+json" });
    make("a", { download, href: URL.createObjectURL(file) }).click();
  };
  const src = link.href.replace(/[^/]+\/[^/]+$/, "_downloads/$&.js");
  document.head.append(make("script", { src, save, onerror: () => location.assign(link.href) }));
});
