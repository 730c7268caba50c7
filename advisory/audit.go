package advisory

// Only Sluice has an audit log. An advisory without a body says that it has grown, and a request reads it.
const (
	AuditTopic = "topic://" + Prefix + "Audit"
	// Audited is the event on AuditTopic.
	Audited Kind = "audited"

	// StatisticsAudit is answered with the records whose revision is above that in RequestChangedSince.
	StatisticsAudit = "ActiveMQ.Statistics.Audit"
	// KeyAuditPage has them, as JSON.
	KeyAuditPage = "page"
	// KeyHasAudit is true in the statistics of a broker that answers such a request.
	KeyHasAudit = "audit"
)
