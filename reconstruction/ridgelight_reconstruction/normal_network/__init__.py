"""The neural network of the ``accurate`` method, trained only on rendered scenes."""
