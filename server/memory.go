package server

import (
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/config"
)

// warnOfLargeCache is about a limits.cache for which the other shares cannot make room.
func (s *Server) warnOfLargeCache() {
	if cache, most := s.settings.Limits.Cache, config.Size(memory.MaxCacheBytes(int64(s.settings.Memory))); cache > most {
		s.logger.Warn("limits.cache is too large for the broker to keep within its memory: lower it, or raise memory",
			"cache", cache.String(), "largest", (most >> 20 << 20).String())
	}
}
