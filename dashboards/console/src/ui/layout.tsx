// The pieces that pages are laid out with, and their empty, waiting and failed states.

import type { ComponentChildren as Children } from "preact";
import { useEffect } from "preact/hooks";
import type { Polled } from "../poll";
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
    <span>{children}</span>
  </div>
);

/** Shows what has been loaded. If it could not be renewed, it is dimmed and the cause is given. */
export function Loaded<T>({ from, children }: { from: Polled<T>; children: (data: T) => Children }) {
  return (
    <>
      {from.error && <Problem>{from.error}</Problem>}
      {from.data !== undefined && <div class={from.error ? "loaded stale" : "loaded"}>{children(from.data)}</div>}
      {from.data === undefined && !from.error && <div class="loading" role="status" aria-label="Loading" />}
    </>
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

export const Search = (props: { label: string; value: string; onChange: (text: string) => void }) => (
  <input
    type="search"
    aria-label={props.label}
    placeholder={props.label}
    value={props.value}
    onInput={(event) => props.onChange(event.currentTarget.value)}
  />
);
