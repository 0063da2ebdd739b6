// The pages work without this. It adds "/" for the search box.
addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]") ?? document.getElementById("find");
  if (event.key === "/" && box && !event.ctrlKey && !event.metaKey && !event.target.matches("input, select")) {
    event.preventDefault();
    box.focus();
    box.select();
  }
});
