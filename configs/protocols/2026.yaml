# VoicePrivacy 2026, track 1.
base: "2024"
edition: 2026
trials: mixed
conditions: []
