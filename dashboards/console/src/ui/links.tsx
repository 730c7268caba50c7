import { isAddress } from "../broker";
import { bare } from "../format";
import { href } from "../route";

/** Links the address of a queue or a topic to its page. Any other text stays as it is. */
export function AddressLink({ address }: { address: string }) {
  const [, kind, name] = /^(queue|topic):\/\/(.+)$/s.exec(address) ?? [];
  if (!kind || !name) return <>{address}</>;
  return (
    <a href={href(kind, { name: isAddress(name) ? address : name })} title={address}>
      {bare(address)}
    </a>
  );
}
