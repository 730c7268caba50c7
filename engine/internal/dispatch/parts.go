package dispatch

// parts is all that a Leader consists of. The struct of each part begins with the other parts that it calls, and ends
// with its own state, which no other part touches.
type parts struct {
	// Queues of every role, and their messages in memory and on disk.
	store   store
	cache   cache
	loader  loader
	leases  leases
	sweeper sweeper
	agenda  agenda
	disk    diskGuard
	limits  limits

	// Edges and their clients.
	edges       edges
	intake      intake
	early       early
	connections connections
	producers   producers
	consumers   consumers

	// Where a message goes.
	directory     directory
	reaper        reaper
	topics        topics
	subscriptions subscriptions
	cohorts       cohorts
	scheduler     scheduler
	transactions  transactions
	votes         votes
	branches      branches
	senders       senders
	duplicates    duplicates

	// Delivering it, and what follows.
	dispatcher dispatcher
	settler    settler
	followUps  followUps

	// Shards. Only one of home and member is in use, as the site.
	home     home
	member   member
	couriers couriers
	mover    mover
	undo     undoLog

	// Settings, monitoring and operators.
	settings   settings
	advisor    advisor
	statistics statistics
	tracer     tracer
	operator   Operator
	auditor    auditor
	auditLog   auditLog
}

// wire connects the parts.
func (l *Leader) wire() {
	l.site = &l.member
	if l.atHome() {
		l.site = &l.home
	}
	l.store = store{term: l.term, agenda: &l.agenda, consumers: &l.consumers, leases: &l.leases, sweeper: &l.sweeper, undo: &l.undo, roles: l}
	l.cache = cache{term: l.term}
	l.loader = loader{term: l.term, agenda: &l.agenda, cache: &l.cache, scheduler: &l.scheduler}
	l.leases = leases{term: l.term}
	l.sweeper = sweeper{term: l.term, agenda: &l.agenda, dispatcher: &l.dispatcher, followUps: &l.followUps, loader: &l.loader,
		settler: &l.settler, store: &l.store, subscriptions: &l.subscriptions, tracer: &l.tracer}
	l.agenda = agenda{term: l.term, dispatcher: &l.dispatcher, loader: &l.loader, roles: l}
	l.disk = diskGuard{term: l.term, advisor: &l.advisor, agenda: &l.agenda, directory: &l.directory, limits: &l.limits}
	l.limits = limits{term: l.term, advisor: &l.advisor, directory: &l.directory, followUps: &l.followUps, loader: &l.loader,
		store: &l.store, subscriptions: &l.subscriptions, topics: &l.topics, tracer: &l.tracer}
	l.edges = edges{term: l.term, agenda: &l.agenda, connections: &l.connections, consumers: &l.consumers, directory: &l.directory,
		intake: &l.intake, producers: &l.producers, settings: &l.settings, settler: &l.settler, site: l.site, store: &l.store,
		transactions: &l.transactions, tracer: &l.tracer}
	l.early = early{term: l.term, connections: &l.connections, directory: &l.directory, store: &l.store, topics: &l.topics}
	l.intake = intake{term: l.term, early: &l.early, edges: &l.edges, transactions: &l.transactions, execute: l.execute}
	l.connections = connections{term: l.term, advisor: &l.advisor, branches: &l.branches, consumers: &l.consumers,
		directory: &l.directory, early: &l.early, edges: &l.edges, home: &l.home, limits: &l.limits, producers: &l.producers,
		settings: &l.settings, settler: &l.settler}
	l.producers = producers{term: l.term, auditor: &l.auditor, advisor: &l.advisor, cache: &l.cache, connections: &l.connections, directory: &l.directory,
		disk: &l.disk, duplicates: &l.duplicates, edges: &l.edges, limits: &l.limits, mover: &l.mover, scheduler: &l.scheduler,
		senders: &l.senders, settings: &l.settings, site: l.site, statistics: &l.statistics, store: &l.store,
		subscriptions: &l.subscriptions, topics: &l.topics, transactions: &l.transactions, tracer: &l.tracer, votes: &l.votes}
	l.consumers = consumers{term: l.term, auditor: &l.auditor, advisor: &l.advisor, agenda: &l.agenda, connections: &l.connections,
		directory: &l.directory, dispatcher: &l.dispatcher, edges: &l.edges, intake: &l.intake, limits: &l.limits, reaper: &l.reaper,
		settings: &l.settings, settler: &l.settler, site: l.site, store: &l.store, subscriptions: &l.subscriptions, topics: &l.topics}
	l.directory = directory{term: l.term, connections: &l.connections, consumers: &l.consumers, limits: &l.limits,
		scheduler: &l.scheduler, settler: &l.settler, site: l.site, store: &l.store, topics: &l.topics, tracer: &l.tracer}
	l.reaper = reaper{term: l.term, consumers: &l.consumers, directory: &l.directory, producers: &l.producers, site: l.site,
		store: &l.store, topics: &l.topics}
	l.topics = topics{term: l.term, cache: &l.cache, consumers: &l.consumers, disk: &l.disk, followUps: &l.followUps, store: &l.store,
		subscriptions: &l.subscriptions, tracer: &l.tracer}
	l.subscriptions = subscriptions{term: l.term, auditor: &l.auditor, advisor: &l.advisor, cache: &l.cache, cohorts: &l.cohorts,
		connections: &l.connections, consumers: &l.consumers, directory: &l.directory, edges: &l.edges, loader: &l.loader,
		reaper: &l.reaper, settings: &l.settings, site: l.site, store: &l.store, topics: &l.topics, tracer: &l.tracer}
	l.cohorts = cohorts{term: l.term, agenda: &l.agenda, cache: &l.cache, disk: &l.disk, limits: &l.limits, loader: &l.loader,
		store: &l.store, sweeper: &l.sweeper, topics: &l.topics}
	l.scheduler = scheduler{term: l.term, auditor: &l.auditor, agenda: &l.agenda, cache: &l.cache, couriers: &l.couriers, directory: &l.directory,
		loader: &l.loader, settings: &l.settings, site: l.site, store: &l.store, sweeper: &l.sweeper, topics: &l.topics, tracer: &l.tracer}
	l.transactions = transactions{term: l.term, cache: &l.cache, connections: &l.connections, couriers: &l.couriers,
		directory: &l.directory, duplicates: &l.duplicates, edges: &l.edges, limits: &l.limits, loader: &l.loader, mover: &l.mover,
		scheduler: &l.scheduler, senders: &l.senders, settler: &l.settler, store: &l.store, topics: &l.topics, undo: &l.undo,
		tracer: &l.tracer, votes: &l.votes}
	l.votes = votes{term: l.term, agenda: &l.agenda, couriers: &l.couriers, senders: &l.senders, store: &l.store, transactions: &l.transactions}
	l.branches = branches{term: l.term, connections: &l.connections, couriers: &l.couriers, edges: &l.edges, settings: &l.settings,
		transactions: &l.transactions}
	l.senders = senders{term: l.term, couriers: &l.couriers, store: &l.store}
	l.duplicates = duplicates{term: l.term, couriers: &l.couriers, store: &l.store}
	l.dispatcher = dispatcher{term: l.term, agenda: &l.agenda, cohorts: &l.cohorts, consumers: &l.consumers, leases: &l.leases,
		loader: &l.loader, settler: &l.settler, site: l.site, sweeper: &l.sweeper, tracer: &l.tracer, votes: &l.votes}
	l.settler = settler{term: l.term, agenda: &l.agenda, directory: &l.directory, dispatcher: &l.dispatcher, edges: &l.edges,
		followUps: &l.followUps, leases: &l.leases, loader: &l.loader, store: &l.store, sweeper: &l.sweeper, transactions: &l.transactions,
		tracer: &l.tracer}
	l.followUps = followUps{term: l.term, producers: &l.producers, subscriptions: &l.subscriptions,
		advisor: &l.advisor, cache: &l.cache, directory: &l.directory, disk: &l.disk,
		loader: &l.loader, settings: &l.settings, store: &l.store, topics: &l.topics, tracer: &l.tracer}
	l.home = home{term: l.term, advisor: &l.advisor, consumers: &l.consumers, couriers: &l.couriers, directory: &l.directory,
		dispatcher: &l.dispatcher, mover: &l.mover, settings: &l.settings, statistics: &l.statistics, store: &l.store, topics: &l.topics}
	l.member = member{term: l.term, advisor: &l.advisor, couriers: &l.couriers, directory: &l.directory, mover: &l.mover,
		store: &l.store}
	l.couriers = couriers{term: l.term, auditor: &l.auditor, advisor: &l.advisor, agenda: &l.agenda, cache: &l.cache, directory: &l.directory, disk: &l.disk,
		duplicates: &l.duplicates, edges: &l.edges, home: &l.home, loader: &l.loader, mover: &l.mover, producers: &l.producers,
		scheduler: &l.scheduler, senders: &l.senders, settings: &l.settings, statistics: &l.statistics, store: &l.store, topics: &l.topics,
		transactions: &l.transactions, undo: &l.undo, followUps: &l.followUps, subscriptions: &l.subscriptions, tracer: &l.tracer, votes: &l.votes}
	l.undo = undoLog{term: l.term, disk: &l.disk, store: &l.store}
	l.mover = mover{term: l.term, agenda: &l.agenda, cache: &l.cache, cohorts: &l.cohorts, consumers: &l.consumers, couriers: &l.couriers,
		directory: &l.directory, duplicates: &l.duplicates, edges: &l.edges, loader: &l.loader, producers: &l.producers,
		reaper: &l.reaper, scheduler: &l.scheduler, senders: &l.senders, site: l.site, store: &l.store, topics: &l.topics,
		transactions: &l.transactions}
	l.settings = settings{term: l.term, agenda: &l.agenda, directory: &l.directory, edges: &l.edges, reaper: &l.reaper, site: l.site,
		store: &l.store, topics: &l.topics}
	l.advisor = advisor{term: l.term, auditor: &l.auditor, cache: &l.cache, connections: &l.connections, consumers: &l.consumers, directory: &l.directory,
		intake: &l.intake, producers: &l.producers, settings: &l.settings, site: l.site, store: &l.store,
		subscriptions: &l.subscriptions, topics: &l.topics}
	l.statistics = statistics{term: l.term, auditLog: &l.auditLog, auditor: &l.auditor, advisor: &l.advisor, agenda: &l.agenda, cohorts: &l.cohorts, connections: &l.connections,
		consumers: &l.consumers, couriers: &l.couriers, directory: &l.directory, producers: &l.producers, scheduler: &l.scheduler,
		settings: &l.settings, site: l.site, subscriptions: &l.subscriptions, topics: &l.topics}
	l.tracer = tracer{term: l.term, advisor: &l.advisor, auditor: &l.auditor, cache: &l.cache, couriers: &l.couriers, disk: &l.disk, settings: &l.settings,
		site: l.site, topics: &l.topics}
	l.auditor = auditor{term: l.term, advisor: &l.advisor, auditLog: &l.auditLog, couriers: &l.couriers}
	l.auditLog = auditLog{term: l.term}
	l.operator = Operator{term: l.term, couriers: &l.couriers,
		auditor: &l.auditor, agenda: &l.agenda, branches: &l.branches, cache: &l.cache, connections: &l.connections,
		consumers: &l.consumers, directory: &l.directory, disk: &l.disk, edges: &l.edges, followUps: &l.followUps, limits: &l.limits,
		loader: &l.loader, producers: &l.producers, scheduler: &l.scheduler, settings: &l.settings, settler: &l.settler, site: l.site,
		statistics: &l.statistics, store: &l.store, subscriptions: &l.subscriptions, topics: &l.topics, transactions: &l.transactions,
		tracer: &l.tracer}
}
