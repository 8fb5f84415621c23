"""The live loop, which detects presentations at the rig and identifies or enrolls them."""
