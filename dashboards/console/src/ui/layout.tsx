// The pieces that pages are laid out with, and their empty, waiting and failed states.

import type { ComponentChildren as Children } from "preact";
import { useEffect } from "preact/hooks";
import { clock, sentence } from "../format";
import { type Polled, silentSince } from "../poll";
import { Icon, type IconName } from "./icon";

export type Tone = "good" | "warn" | "bad" | "plain";

export function Page(props: { title: string; about?: Children; actions?: Children; children: Children }) {
  useEffect(() => {
    document.title = `${props.title} · Sluice`;
  }, [props.title]);
  return (
    <>
      <header class="heading">
        <div>
          <h1>{props.title}</h1>
          <p>{props.about}</p>
        </div>
        <div class="actions">{props.actions}</div>
      </header>
      {props.children}
    </>
  );
}

export const Card = (props: { title: string; about?: string; actions?: Children; wide?: boolean; children: Children }) => (
  <section class={props.wide ? "card wide" : "card"} aria-label={props.title}>
    <header>
      <div>
        <h2>{props.title}</h2>
        {props.about && <p>{props.about}</p>}
      </div>
      {props.actions && <div class="actions">{props.actions}</div>}
    </header>
    <div>{props.children}</div>
  </section>
);

export const Stat = (props: { label: string; value: string; note?: string; tone?: Tone }) => (
  <div class="stat" title={props.note}>
    <span>{props.label}</span>
    <strong class={props.tone}>{props.value}</strong>
  </div>
);

export const Badge = (props: { tone: Tone; children: Children }) => <span class={`badge ${props.tone}`}>{props.children}</span>;

export const Empty = (props: { title: string; icon?: IconName; children?: Children }) => (
  <div class="empty">
    <Icon name={props.icon ?? "empty"} />
    <strong>{props.title}</strong>
    {props.children && <p>{props.children}</p>}
  </div>
);

export const Problem = ({ children }: { children: Children }) => (
  <div class="problem" role="alert">
    <Icon name="alert" />
    <div>{children}</div>
  </div>
);

/** Says that something needs a look, though nothing has failed. */
export const Notice = ({ children }: { children: Children }) => (
  <div class="problem notice" role="status">
    <Icon name="alert" />
    <span>{children}</span>
  </div>
);

/** Shows what has been loaded. If that is no longer current, it is dimmed, and its time and the cause are given. */
export function Loaded<T>({ from: { data, at, error, stale, pending }, children }: { from: Polled<T>; children: (data: T) => Children }) {
  const isSaidAbove = silentSince.use() !== undefined && data !== undefined;
  return (
    <>
      {error && !isSaidAbove && (
        <Problem>
          {sentence(error)} {at && `What follows is from ${clock(at)}.`}
        </Problem>
      )}
      {data !== undefined && (
        <div class={stale ? "loaded stale" : "loaded"} aria-busy={pending}>
          {children(data)}
        </div>
      )}
      {data === undefined && !error && <div class="loading" role="status" aria-label="Loading" />}
    </>
  );
}

/** Stays in view for as long as Sluice does not answer. */
export function Silence() {
  const since = silentSince.use();
  return since === undefined ? null : (
    <div class="banner">
      <Problem>Sluice has not answered since {clock(since)}. Nothing on this page is live.</Problem>
    </div>
  );
}

/** Links of which one is current. */
export const Tabs = ({ label, tabs }: { label: string; tabs: { name: string; href: string; current: boolean }[] }) => (
  <nav class="tabs" aria-label={label}>
    {tabs.map(({ name, href, current }) => (
      <a key={name} href={href} aria-current={current}>
        {name}
      </a>
    ))}
  </nav>
);

export const Search = (props: { label: string; hint?: string; value: string; onChange: (text: string) => void }) => (
  <input
    type="search"
    aria-label={props.label}
    placeholder={props.hint ?? props.label}
    value={props.value}
    onInput={(event) => props.onChange(event.currentTarget.value)}
  />
);
