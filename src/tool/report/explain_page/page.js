// Every figure is already on the page. A control shows those whose data- attribute has its value.
for (const viewer of document.querySelectorAll(".viewer")) {
  const controls = [...viewer.querySelectorAll("input, select")];
  const parts = viewer.querySelectorAll("div[data-warp], g[data-warp], g[data-step]");
  const buttons = [...document.querySelectorAll(`button[aria-controls="${viewer.id}"]`)];
  const line = viewer.querySelector("select");

  const show = () => {
    for (const part of parts) {
      const fits = ({ name, value }) => (part.dataset[name] ?? value) === value;
      part.toggleAttribute("hidden", !controls.every(fits));
    }
    for (const output of viewer.querySelectorAll("output")) output.value = output.nextElementSibling.value;
    for (const button of buttons) button.ariaPressed = button.value === line.value;
  };
  const scrollSource = () => {
    const button = buttons.find(({ value }) => value === line.value);
    if (button) button.parentElement.scrollTop = button.offsetTop - button.parentElement.clientHeight / 2;
  };

  viewer.addEventListener("input", show);
  line?.addEventListener("input", scrollSource);
  for (const button of buttons) {
    button.addEventListener("click", () => {
      line.value = button.value;
      show();
      line.scrollIntoView({ block: "nearest" });
    });
  }
  scrollSource();
}
