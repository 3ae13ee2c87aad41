// Fits each equation to the column, and lets a reader open a figure at full size.

function fitEquations() {
  for (const box of document.querySelectorAll("article div.math")) {
    box.style.fontSize = "";
    // An equation's number keeps some of its width, so one try may not be enough.
    for (let tries = 0; tries < 4 && box.scrollWidth > box.clientWidth; tries++) {
      const size = parseFloat(getComputedStyle(box).fontSize);
      box.style.fontSize = `${(0.99 * size * box.clientWidth) / box.scrollWidth}px`;
    }
  }
}

function linkFigures() {
  for (const figure of document.querySelectorAll("div.cell_output img")) {
    const link = document.createElement("a");
    link.href = figure.src;
    link.title = "Enlarge";
    figure.replaceWith(link);
    link.append(figure);
  }
}

window.addEventListener("load", async () => {
  linkFigures();
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitEquations();
  window.addEventListener("resize", fitEquations);
  document.body.dataset.fitted = "";
});
