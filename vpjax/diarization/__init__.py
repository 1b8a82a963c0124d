"""Works out who speaks when in a recording, from its channels or from speaker turns."""
