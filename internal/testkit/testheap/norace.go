//go:build !race

package testheap

const raceDetector = false
