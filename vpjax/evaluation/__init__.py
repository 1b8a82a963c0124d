"""Evaluates an anonymization system as the VoicePrivacy Challenge does: data, attackers, utility and reports."""
