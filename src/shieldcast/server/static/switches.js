// The theme and language switches. Not a module, so that the theme is set before the first paint.
{
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    root.dataset.theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
    dispatchEvent(new Event("themechange"));
  };
  apply();
  system.addEventListener("change", apply);

  addEventListener("click", ({ target: { dataset } }) => {
    if ("switchTheme" in dataset) {
      localStorage.setItem("theme", root.dataset.theme === "dark" ? "light" : "dark");
      apply();
    } else if (dataset.language) {
      document.cookie = `shieldcast-language=${dataset.language}; path=/; max-age=34560000; samesite=strict`;
      location.replace(location.pathname + location.search);
    }
  });
}
