// Runs a dashboard's JSON on @grafana/scenes, which is how Grafana handles its variables, time range, queries and annotations.
import { type AnnotationQuery, type DataQueryRequest, type DataSourceApi, LoadingState, type ScopedVars } from '@grafana/data';
import { type DataSourceSrv, setDataSourceSrv, setRunRequest, setTemplateSrv, type TemplateSrv } from '@grafana/runtime';
import * as scenes from '@grafana/scenes';
import type { DataSourceRef, VariableModel } from '@grafana/schema';
import { from, map } from 'rxjs';

import { datasource, settings } from './grafana';

export interface Dashboard<Panel> {
  title: string;
  time: { from: string; to: string };
  links: Array<{ title: string; url: string }>;
  templating: { list: VariableModel[] };
  annotations: { list: AnnotationQuery[] };
  panels: Panel[];
}

function newVariable({ type, name, label, query, datasource, current, refresh, multi, includeAll, allValue }: VariableModel) {
  const common = { name, label, value: current?.value ?? '', text: current?.text ?? '', isMulti: multi, includeAll, defaultToAll: includeAll, allValue };
  if (type === 'datasource') {
    return new scenes.DataSourceVariable({ ...common, pluginId: String(query) });
  }
  return new scenes.QueryVariable({ ...common, datasource, refresh, query: query as { refId: string } });
}

/** The variables and the time range start as the page's address has them. */
export function newScene(dashboard: Dashboard<unknown>, body: scenes.SceneObject) {
  const layers = dashboard.annotations.list.map((query) => new scenes.dataLayers.AnnotationsDataLayer({ name: query.name, query, isEnabled: query.enable }));
  const scene = new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(dashboard.time),
    $variables: new scenes.SceneVariableSet({ variables: dashboard.templating.list.map(newVariable) }),
    $data: new scenes.SceneDataLayerSet({ layers }),
    controls: [new scenes.VariableValueSelectors({}), new scenes.SceneDataLayerControls(), new scenes.SceneControlsSpacer(), new scenes.SceneRefreshPicker({})],
    body,
  });
  scenes.sceneUtils.syncStateFromSearchParams(scene, new URLSearchParams(location.search));
  provideServices(scene);
  return scene;
}

/** These services are in Grafana's application, which is no library. */
function provideServices(scene: scenes.SceneObject) {
  const replace: TemplateSrv['replace'] = (text, scoped, format) =>
    scenes.sceneGraph.interpolate(scoped?.__sceneObject?.value.valueOf() ?? scene, text, scoped, format as string);
  setTemplateSrv({ replace, getVariables: () => scene.state.$variables!.state.variables.map(({ state }) => state) } as unknown as TemplateSrv);

  const isOurs = (ref: DataSourceRef, scoped?: ScopedVars) => replace(ref.uid, scoped) === settings.uid;
  setDataSourceSrv({
    get: async (ref: DataSourceRef, scoped?: ScopedVars) => (isOurs(ref, scoped) ? datasource : Promise.reject(new Error(`${ref.uid} is no data source`))),
    getInstanceSettings: (ref: DataSourceRef, scoped?: ScopedVars) => (isOurs(ref, scoped) ? settings : undefined),
    getList: ({ pluginId }: { pluginId: string }) => (pluginId === settings.type ? [settings] : []),
  } as unknown as DataSourceSrv);

  setRunRequest((source: DataSourceApi, request: DataQueryRequest) =>
    from(source.query(request)).pipe(
      map(({ data, errors }) => ({ state: errors?.length ? LoadingState.Error : LoadingState.Done, series: data, errors, request, timeRange: request.range }))
    )
  );
}
