const paths = {
  overview: "M4 4h7v7H4zM13 4h7v4h-7zM13 10h7v10h-7zM4 13h7v7H4z",
  topics: "M4 12h6M10 12l6-7h4M10 12h10M10 12l6 7h4",
  scheduled: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 8v4l3 2",
  policies: "M4 7h16M4 17h16M9 4v6M15 14v6",
  connections: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  cluster: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  history: "M4 4v16h16M8 15l4-5 3 3 5-7",
  trace: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l5 5",
  sql: "M5 7l5 5-5 5M13 17h6",
  theme: "M20 14a8 8 0 1 1-10-10 7 7 0 0 0 10 10z",
  alert: "M12 4l9 16H3zM12 10v4M12 17h.01",
  empty: "M4 13l3-8h10l3 8v6H4zM4 13h5l1 2h4l1-2h5",
  check: "M5 13l4 4 10-10",
};

export type IconName = keyof typeof paths;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={paths[name]} />
  </svg>
);
