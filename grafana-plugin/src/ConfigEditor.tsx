import {
  type DataSourcePluginOptionsEditorProps,
  onUpdateDatasourceOption,
  onUpdateDatasourceSecureJsonDataOption,
  updateDatasourcePluginJsonDataOption,
  updateDatasourcePluginResetOption,
} from '@grafana/data';
import { Box, Field, FieldSet, Input, RadioButtonGroup, SecretInput, SecretTextArea } from '@grafana/ui';

import type { Secrets, Settings } from './types';

const servers = {
  sluice: {
    label: 'Sluice',
    url: 'The HTTP address of sluice up or sluice collect, as Grafana’s server reaches it.',
    example: 'http://sluice:8161',
    user: 'A user who may monitor. Leave it empty if the broker has no users.',
  },
  clickhouse: {
    label: 'ClickHouse',
    url: 'Starts with http://, https:// or clickhouse://. For the native protocol over TLS, add ?secure=true.',
    example: 'http://clickhouse:8123',
    user: 'Every viewer can run SQL as this user, so grant it only SELECT on sluice.*.',
  },
};

const certificates: Array<[keyof Secrets, string]> = [
  ['tlsCACert', 'CA certificate'],
  ['tlsClientCert', 'Client certificate'],
  ['tlsClientKey', 'Client key'],
];

export function ConfigEditor(props: DataSourcePluginOptionsEditorProps<Settings, Secrets>) {
  const { url, user, jsonData, secureJsonData, secureJsonFields } = props.options;
  const server = jsonData.server ?? 'sluice';
  const help = servers[server];
  const secret = (name: keyof Secrets) => ({
    id: `sluice-${name}`,
    value: secureJsonData?.[name] ?? '',
    isConfigured: Boolean(secureJsonFields[name]),
    onChange: onUpdateDatasourceSecureJsonDataOption(props, name),
    onReset: () => updateDatasourcePluginResetOption(props, name),
  });

  return (
    <Box maxWidth={80}>
      <FieldSet label="Connection">
        <Field label="Server" description="Sluice serves its own history. Choose ClickHouse if the collector writes to an external one.">
          <RadioButtonGroup
            options={Object.entries(servers).map(([value, { label }]) => ({ value, label }))}
            value={server}
            onChange={(value) => updateDatasourcePluginJsonDataOption(props, 'server', value)}
          />
        </Field>
        <Field label="URL" description={help.url} required>
          <Input id="sluice-url" value={url} placeholder={help.example} onChange={onUpdateDatasourceOption(props, 'url')} />
        </Field>
        <Field label="User" description={help.user}>
          <Input id="sluice-user" value={user} autoComplete="off" onChange={onUpdateDatasourceOption(props, 'user')} />
        </Field>
        <Field label="Password">
          <SecretInput {...secret('password')} autoComplete="new-password" />
        </Field>
      </FieldSet>
      {/^https:|secure=true/.test(url) && (
        <FieldSet label="TLS">
          {certificates.map(([name, label]) => (
            <Field key={name} label={label} description="Optional, in PEM form.">
              <SecretTextArea {...secret(name)} rows={3} cols={70} />
            </Field>
          ))}
        </FieldSet>
      )}
    </Box>
  );
}
