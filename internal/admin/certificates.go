package admin

import (
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/admin/api"
)

func (s *Server) certificates() (certificates []api.Certificate) {
	if s.Certificates == nil {
		return nil
	}
	for _, e := range s.Certificates() {
		certificates = append(certificates, api.Certificate{Setting: e.Setting, Expires: e.At.UTC(), Expiring: e.Soon})
	}
	return certificates
}

// healthWith adds an expired certificate to the health that an operator sees. The probes leave it out:
// a restart would not renew the certificate, and would end the connections that still work.
func healthWith(certificates []api.Certificate, health api.Health) api.Health {
	for _, c := range certificates {
		if health.Status == healthy && time.Now().After(c.Expires) {
			reason := fmt.Sprintf("the certificate of %s expired at %s, so new connections fail: replace its file", c.Setting, c.Expires.Format(time.RFC3339))
			return api.Health{Status: "degraded", Reason: reason}
		}
	}
	return health
}
