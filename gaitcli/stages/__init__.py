"""The stages: one file for each public function, and the steps that they share."""
