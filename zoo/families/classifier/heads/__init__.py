"""What the recurrent and the encoder classifiers share: a head for each kind of label, blended and calibrated."""
