import os

models_dir = os.path.abspath("models")


def get_folder_paths(name):
    return [os.path.abspath(name)]
