// The live figures of the whole broker or of one destination.

import { useRef } from "preact/hooks";
import { type Counts, oldestAge } from "../broker";
import { count, duration, rate } from "../format";
import { writerOf } from "../history";
import { getTimed, type Metered, meter, type Sample } from "../meter";
import { pollEvery, usePoll } from "../poll";
import { Chart } from "../ui/chart";
import { Card, Stat } from "../ui/layout";

export function useMetered<T extends Counts>(path: string, adjust = (counts: T) => counts) {
  const samples = useRef<Sample[]>([]);
  return usePoll(path, pollEvery, async (signal) => {
    const counts = await getTimed<T>(path, signal);
    const metered = meter(adjust(counts), counts.time, samples.current);
    samples.current = metered.samples;
    return metered;
  });
}

export const FlowStats = ({ of, where = "", held = where }: { of: Metered<Counts>; where?: string; held?: string }) => (
  <>
    <Stat label="Depth" value={count(of.messages)} note={`Messages that wait, or that a consumer holds${held}.`} />
    <Stat label="In" value={rate(of.in)} note={`Messages accepted each second${where}.`} />
    <Stat label="Out" value={rate(of.out)} note={`Messages acknowledged each second${where}.`} />
    <Stat label="Oldest message" value={duration(oldestAge(of))} />
  </>
);

const about = "Since this page was opened, as no collector is connected.";

/** Stands in for the history's charts. */
export function LiveCharts({ samples }: { samples: Sample[] }) {
  const times = samples.map(({ time }) => time);
  const line = (name: string, key: keyof Sample) => ({ name, values: samples.map((sample) => sample[key]) });
  return (
    <div class="grid">
      <Card title="In and out" about={about}>
        <Chart times={times} series={[line("In", "in"), line("Out", "out")]} write={rate} />
      </Card>
      <Card title="Backlog" about={about}>
        <Chart times={times} series={[line("Depth", "messages")]} write={writerOf()} />
      </Card>
    </div>
  );
}
