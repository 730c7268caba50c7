import { bare } from "../format";
import { href } from "../route";

/** The API might read such a name as another destination. */
const ambiguous = /^[/ ]| $|:\/\//;

/** Links the address of a queue or a topic to its page. Any other text stays as it is. */
export function AddressLink({ address }: { address: string }) {
  const [, kind, name] = /^(queue|topic):\/\/(.+)$/s.exec(address) ?? [];
  if (!kind || !name) return <>{address}</>;
  return (
    <a href={href(kind, { name: ambiguous.test(name) ? address : name })} title={address}>
      {bare(address)}
    </a>
  );
}
